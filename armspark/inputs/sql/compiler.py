"""Turn the common part of Spark SQL into Terms. docs/inputs.md lists that part."""

import decimal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from armspark.arrow import UTC_TIMESTAMP, decode_dictionary
from armspark.engine.sql_errors import SqlFailure, SqlFailureReason
from armspark.inputs.names import ColumnResolver
from armspark.inputs.sql.casts import as_decimal, cast, common_type, is_number
from armspark.inputs.sql.functions import FUNCTIONS, date_in_format
from armspark.inputs.sql.terms import (
    Operation,
    Term,
    UnsupportedError,
    applied,
    chosen,
    compare,
    connected,
    literal,
)

_COMPARISONS: dict[type, Any] = {
    **{exp.EQ: pc.equal, exp.NEQ: pc.not_equal, exp.NullSafeEQ: pc.equal, exp.NullSafeNEQ: pc.not_equal},
    **{exp.LT: pc.less, exp.LTE: pc.less_equal, exp.GT: pc.greater, exp.GTE: pc.greater_equal},
}
_ARITHMETIC: dict[type, Any] = {
    **{exp.Add: pc.add_checked, exp.Sub: pc.subtract_checked, exp.Mul: pc.multiply_checked},
    **{exp.Div: pc.divide_checked, exp.Mod: None},
}
_TYPES = {
    **{"TINYINT": pa.int8(), "SMALLINT": pa.int16(), "INT": pa.int32(), "BIGINT": pa.int64()},
    **{"DOUBLE": pa.float64(), "TEXT": pa.string(), "BOOLEAN": pa.bool_(), "DATE": pa.date32()},
    **{"TIMESTAMPTZ": UTC_TIMESTAMP, "TIMESTAMPNTZ": pa.timestamp("us")},
}


class InvalidError(Exception):
    """Says what is wrong with SQL that Spark would refuse too."""


def function_name(node: Any) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def call(operation: Operation, *arguments: Any) -> Any:
    """Return the node that applies one of our own operations."""
    node = exp.Anonymous(this="armspark", expressions=[argument.copy() for argument in arguments])
    node.meta["operation"] = operation
    return node


def operation_of(node: Any) -> Operation | None:
    return node.meta.get("operation") if isinstance(node, exp.Anonymous) else None


def conjuncts(condition: Any) -> list[Any]:
    """Return the parts that a condition joins with AND."""
    condition = condition.unnest()
    return list(condition.flatten()) if isinstance(condition, exp.And) else [condition]


class Compiler:
    def __init__(self, schema: pa.Schema, zone: str, *, case_sensitive: bool = False) -> None:
        self._schema, self._zone, self._case_sensitive = schema, zone, case_sensitive

    def type_of(self, node: Any) -> pa.DataType | None:
        """Return the type of an expression, or None if only Spark knows it."""
        with suppress(UnsupportedError, InvalidError):
            return self.term(node).type
        return None

    def condition(self, node: Any) -> Term:
        """Compile a whole ``where``."""
        parts = conjuncts(node)
        if len(parts) == 1 and (kind := self.term(node).type) not in (pa.bool_(), pa.null()):
            raise InvalidError(f"it gives {kind} values, where a condition is true or false.")
        return connected(list(map(self._truth, parts)), by_and=True, in_where=True)

    def term(self, node: Any) -> Term:
        node, kind = node.unnest(), type(node.unnest())
        if node.is_number or kind in (exp.Literal, exp.Boolean, exp.Null):
            return _constant(node)
        if kind is exp.Column and not node.is_star:
            return self._column([part.name for part in node.parts])
        if kind in (exp.And, exp.Or):
            return connected(list(map(self._truth, node.flatten())), by_and=kind is exp.And)
        if kind is exp.Not:
            return applied(pc.invert, self._truth(node.this))
        if kind in _COMPARISONS:
            return self._compared(kind, self.term(node.this), self.term(node.expression))
        if kind in (exp.Is, exp.In, exp.Between, exp.Like, exp.ILike):
            test = self._predicate(node)
            return applied(pc.invert, test) if node.args.get("negate") else test
        if kind in _ARITHMETIC:
            return self._arithmetic(kind, self.term(node.this), self.term(node.expression))
        if kind is exp.Neg:
            return applied(pc.negate_checked, self._number(self.term(node.this)))
        if kind in (exp.Cast, exp.TryCast):
            return cast(self.term(node.this), _type(node.to), self._zone, or_null=bool(node.args.get("safe")))
        if kind is exp.Case:
            tests = (
                exp.EQ(this=node.this.copy(), expression=each.this.copy()) if node.this else each.this
                for each in node.args["ifs"]
            )
            values = [each.args["true"] for each in node.args["ifs"]] + [
                node.args.get("default") or exp.Null()
            ]
            return self._choice(list(map(self._truth, tests)), list(map(self.term, values)))
        if kind is exp.DPipe:
            return self._function("concat", [node.this, node.expression])
        if operation := operation_of(node):
            return applied(operation.on_arrow, *map(self.term, node.expressions))
        if kind is exp.Anonymous:
            return self._function(function_name(node), node.expressions)
        raise UnsupportedError(node.sql("spark"))

    def _column(self, path: Sequence[str]) -> Term:
        """A column, or a field of one."""
        fields, positions = self._schema, list[int]()
        for name in path:
            names = [field.name for field in fields] if isinstance(fields, pa.Schema | pa.StructType) else []
            if (
                position := ColumnResolver(names, "The input", self._case_sensitive).find_index(name)
            ) is None:
                if isinstance(fields, pa.ListType | pa.MapType):
                    raise UnsupportedError("a field of an array")
                raise InvalidError(f"The column `{'.'.join(path)}` cannot be resolved.")
            fields, positions = fields[position].type, [*positions, position]
        top, inner = self._schema[positions[0]].name, positions[1:]
        whole = Term(
            self._schema[positions[0]].type, frozenset([top]), lambda batch: decode_dictionary(batch[top])
        )
        return applied(partial(pc.struct_field, indices=inner), whole) if inner else whole

    def _predicate(self, node: Any) -> Term:
        value = self.term(node.this)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            low, high = self.term(node.args["low"]), self.term(node.args["high"])
            return connected(
                [self._compared(exp.GTE, value, low), self._compared(exp.LTE, value, high)], by_and=True
            )
        if isinstance(node, exp.In) and node.expressions:
            value, *choices = self._alike([value, *map(self.term, node.expressions)])
            if pa.types.is_floating(value.type) or any(choice.columns for choice in choices):
                return connected([self._compared(exp.EQ, value, choice) for choice in choices], by_and=False)
            return applied(partial(_is_in, choices), value)
        if isinstance(node, exp.Is):
            other = self.term(node.expression)
            if other.type == pa.null():
                return applied(pc.is_null, value)
            return self._compared(exp.NullSafeEQ, self._truth(node.this), other)
        if isinstance(node, exp.Like | exp.ILike):
            text, pattern = (self._cast(term, pa.string()) for term in (value, self.term(node.expression)))
            if isinstance(node, exp.ILike):
                text, pattern = map(FUNCTIONS["lower"][0], (text, pattern))
            return applied(partial(pc.match_like, pattern=pattern.constant), text)
        raise UnsupportedError(node.sql("spark"))

    def _compared(self, kind: type, left: Term, right: Term) -> Term:
        null_safe = kind in (exp.NullSafeEQ, exp.NullSafeNEQ)
        test = partial(_compare, _COMPARISONS[kind], null_safe)
        return applied(test, *self._alike([left, right], widest=76), strict=not null_safe)

    def _arithmetic(self, kind: type, *operands: Term) -> Term:
        terms = list(map(self._number, operands))
        common = common_type(terms, widest=76)
        if pa.types.is_decimal(common):
            if kind in (exp.Div, exp.Mod):
                raise UnsupportedError("the division of decimals")
            # Spark gives a whole constant no more digits than it has.
            return applied(_ARITHMETIC[kind], *(
                literal(decimal.Decimal(term.constant)) if not term.columns and pa.types.is_integer(term.type)
                else self._cast(term, as_decimal(term.type)) for term in terms
            ))  # fmt: skip
        common = pa.float64() if kind is exp.Div else common
        left, right = (self._cast(term, common) for term in terms)
        function = _ARITHMETIC[kind] or _remainder
        if kind in (exp.Div, exp.Mod):  # Spark computes the divisor first, and nothing more if it is null
            return applied(lambda divisor, dividend: function(dividend, divisor), right, left)
        return applied(function, left, right)

    def _function(self, name: str, nodes: Sequence[Any]) -> Term:
        if name == "if" and len(nodes) == 3:
            return self._choice([self._truth(nodes[0])], list(map(self.term, nodes[1:])))
        if (name == "coalesce" and len(nodes) > 1) or (name in ("nvl", "ifnull") and len(nodes) == 2):
            values = list(map(self.term, nodes))
            return self._choice([applied(pc.is_valid, value) for value in values[:-1]], values)
        if name == "nullif" and len(nodes) == 2:
            value, other = map(self.term, nodes)
            return self._choice([self._compared(exp.EQ, value, other)], [literal(None), value])
        if name in ("greatest", "least") and len(nodes) > 1:
            values = self._alike(list(map(self.term, nodes)))
            return applied(
                partial(_extreme, pc.less if name == "greatest" else pc.greater), *values, strict=False
            )
        if name == "to_date" and len(nodes) == 2:
            return date_in_format(*(self._cast(self.term(node), pa.string()) for node in nodes))
        if name in ("isnull", "isnotnull", "abs") and len(nodes) == 1:
            function = {"isnull": pc.is_null, "isnotnull": pc.is_valid, "abs": pc.abs_checked}[name]
            return applied(
                function, self._number(self.term(nodes[0])) if name == "abs" else self.term(nodes[0])
            )
        if name in FUNCTIONS and nodes:
            function, kinds = FUNCTIONS[name]
            wanted = [*kinds, *kinds[-1:] * len(nodes)]
            with suppress(TypeError):  # a form with other arguments
                return function(
                    *(self._cast(self.term(n), kind) for n, kind in zip(nodes, wanted, strict=False))
                )
        raise UnsupportedError(f"{name}()")

    def _choice(self, conditions: Sequence[Term], values: Sequence[Term]) -> Term:
        *results, otherwise = self._alike(values)
        return chosen(list(zip(conditions, results, strict=True)), otherwise)

    def _alike(self, terms: Sequence[Term], widest: int = 38) -> list[Term]:
        kind = common_type(terms, widest)
        if pa.types.is_nested(kind):
            raise UnsupportedError("the comparison of arrays or structs")
        return [self._cast(term, kind) for term in terms]

    def _truth(self, node: Any) -> Term:
        if (term := self.term(node)).type not in (pa.bool_(), pa.null()):
            raise UnsupportedError(f"{term.type} values as true or false")
        return self._cast(term, pa.bool_())

    def _number(self, term: Term) -> Term:
        if not (is_number(term.type) or term.type == pa.string()):
            raise UnsupportedError(f"arithmetic on {term.type} values")
        return term if is_number(term.type) else self._cast(term, pa.float64())

    def _cast(self, term: Term, kind: pa.DataType | None) -> Term:
        return term if kind is None else cast(term, kind, self._zone)


def _constant(node: Any) -> Term:
    if not node.is_number:
        return literal(None if isinstance(node, exp.Null) else node.this)
    text = node.sql(comments=False).replace(" ", "").replace("--", "")
    if "e" in text.lower():
        return literal(float(text))
    if "." in text or not -(2**63) <= int(text) < 2**63:
        if len(decimal.Decimal(text).as_tuple().digits) > 38 or len(text) > 40:
            raise UnsupportedError(text)
        return literal(decimal.Decimal(text))
    return literal(int(text), pa.int32() if -(2**31) <= int(text) < 2**31 else pa.int64())


def _type(node: Any) -> pa.DataType:
    if node.this.name == "DECIMAL":
        digits, scale, *_ = [*([int(each.name) for each in node.expressions] or [10]), 0]
        if scale <= digits <= 38 and digits:
            return pa.decimal128(digits, scale)
    elif node.this.name in _TYPES:
        return _TYPES[node.this.name]
    raise UnsupportedError(f"a cast to {node.sql('spark')}")


def _compare(function: Any, null_safe: bool, left: pa.Array, right: pa.Array) -> pa.Array:
    verdicts = compare(function, left, right)
    return pc.coalesce(verdicts, function(left.is_null(), right.is_null())) if null_safe else verdicts


def _extreme(loses_to: Any, best: pa.Array, *others: pa.Array) -> pa.Array:
    for other in others:
        best = pc.coalesce(pc.if_else(compare(loses_to, best, other), other, best), best, other)
    return best


def _is_in(choices: Sequence[Term], values: pa.Array) -> pa.Array:
    """Null if the value is, or if it is not found and one of the choices is."""
    row = pa.record_batch([[0]], ["any"])
    listed = pa.concat_arrays([choice(row) for choice in choices]) if len(values) else values
    found = pc.is_in(values, listed.drop_null())
    return pc.if_else(found if listed.null_count else values.is_valid(), found, None)


def _remainder(left: pa.Array, right: pa.Array) -> pa.Array:
    """It has the sign of the dividend, as in Java."""
    is_null = pc.or_(left.is_null(), right.is_null()).to_numpy(zero_copy_only=False)
    above, below = (side.fill_null(1).to_numpy() for side in (left, right))
    if (below[~is_null] == 0).any():
        raise SqlFailure(SqlFailureReason.DIVISION_BY_ZERO, description="divide by zero")
    with np.errstate(all="ignore"):
        return pa.array(np.fmod(above, below), mask=is_null)
