"""The one rule for text that meets numbers. Every engine evaluates the tree that this gives.

Text that is compared with a number, computed with, or ordered against other text is an exact number wherever
both sides are numbers. A function that picks one of its arguments returns text unchanged.
"""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from armspark.inputs.sql import exact
from armspark.inputs.sql.casts import is_number
from armspark.inputs.sql.compiler import call, function_name, operation_of
from armspark.inputs.sql.spelling import Spelling, may_be_a_figure

_ORDERING = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_COMPARING = {exp.EQ: "=", exp.NEQ: "!=", **_ORDERING}
_COMPUTING = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_ON_EXACT_NUMBERS = (
    *("abs", "mod", "pmod", "negative", "positive"),
    *("round", "bround", "floor", "ceil", "ceiling"),
)
_ON_DOUBLES = (
    *("rint", "sign", "signum", "sqrt", "cbrt", "pow"),
    *("power", "exp", "ln", "log", "log2", "log10", "log1p", "width_bucket", "isnan", "nanvl"),
    *("try_add", "try_subtract", "try_multiply", "try_divide", "try_mod"),
)
_CASTING = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")


class TextAsNumbers:
    def __init__(self, type_of: Callable[[Any], pa.DataType | None], spelling: Spelling) -> None:
        self._type_in_a_row, self._spelling = type_of, spelling

    def applied_to(self, tree: Any) -> Any:
        holder = exp.Paren(this=tree.copy())
        for node in reversed(list(holder.this.walk())):  # each node after all that is below it
            if (changed := self._changed(node)) is not None:
                node.replace(changed)
        return holder.this

    def _changed(self, node: Any) -> Any:
        """Return what stands for a node, or None if it stays, perhaps with other arguments."""
        kind, name, arguments = type(node), function_name(node), list(node.expressions)
        operands = list(node.iter_expressions())
        if kind in _COMPARING:
            return self._comparison(kind, node.this, node.expression)
        if kind in (exp.NullSafeEQ, exp.NullSafeNEQ):
            return self._null_safe(node) if self._mixes(operands) else None
        if kind is exp.Between and self._has_text(operands):
            ends = (self._test(sign, node.this, node.args[end]) for sign, end in _ENDS)
            return _as_typed(node, exp.and_(*ends))
        if kind is exp.In and arguments and self._mixes(operands):
            return _as_typed(node, self._among(node.this, arguments))
        if kind in _COMPUTING:
            return self._arithmetic(node)
        if kind in (exp.Neg, exp.IntDiv) or name in (*_ON_EXACT_NUMBERS, *_ON_DOUBLES):
            for text in filter(self._is_text, operands):
                text.replace(self._number(text, "DOUBLE" if name in _ON_DOUBLES else exact.NUMBER_SQL))
        elif kind in (exp.Cast, exp.TryCast) or (name in (*_CASTING, "string") and len(arguments) == 1):
            self._prepare_cast(node, operands[0] if name else node.this)
        elif kind is exp.DPipe or name in ("concat", "concat_ws"):
            for number in filter(self._was_text, operands):
                number.replace(self._text(number))
        elif name in ("greatest", "least") and len(arguments) > 1:
            return self._extreme(exp.GTE if name == "greatest" else exp.LTE, arguments)
        elif name == "nullif" and len(arguments) == 2 and self._mixes(arguments):
            same = self._test(exp.EQ, *arguments)
            return exp.Anonymous(this="if", expressions=[same, exp.Null(), arguments[0].copy()])
        elif name in ("zeroifnull", "nullifzero") and self._has_text(arguments):
            general = "coalesce" if name == "zeroifnull" else "nullif"
            return self.applied_to(
                exp.Anonymous(this=general, expressions=[arguments[0].copy(), exp.Literal.number(0)])
            )
        elif name in ("coalesce", "nvl", "ifnull", "if", "nvl2"):
            self._keep_text(arguments[name in ("if", "nvl2") :])
        elif kind is exp.Case:
            self._prepare_case(node)
        return None

    def _test(self, kind: Any, left: Any, right: Any) -> Any:
        changed = self._comparison(kind, left, right)
        return kind(this=exp.paren(left), expression=exp.paren(right)) if changed is None else changed

    def _comparison(self, kind: Any, *sides: Any) -> Any:
        if self._mixes(sides):
            if self._has_float(sides):  # which is not exact itself
                left, right = (self._number(side, "DOUBLE") for side in sides)
                return kind(this=left, expression=right)
            return call(exact.comparison(_COMPARING[kind]), *map(self._plain, sides))
        if any(side.is_number for side in sides) and None in map(self._type_of, sides):
            # In a lambda the other side may be text, which Spark reads as the kind of number that it meets.
            left, right = (
                self._number(side, "DOUBLE") if side.is_int and len(side.name) < 16 else side.copy()
                for side in sides
            )
            return kind(this=left, expression=right)
        if kind in _ORDERING and all(map(self._is_text, sides)):
            constants = (side.unnest().name for side in sides if side.unnest().is_string)
            if all(map(may_be_a_figure, constants)):
                return call(exact.ordering(_ORDERING[kind], self._spelling_of(*sides)), *sides)
        return None

    def _null_safe(self, node: Any) -> Any:
        nulls = (exp.paren(side).is_(exp.Null()) for side in node.iter_expressions())
        equal = self._test(exp.EQ, node.this, node.expression)
        same = exp.Anonymous(this="coalesce", expressions=[equal, exp.and_(*nulls)])
        return same if isinstance(node, exp.NullSafeEQ) else exp.paren(exp.not_(same))

    def _among(self, value: Any, choices: Sequence[Any]) -> Any:
        is_listed = [
            self._is_text(value) and each.is_number and not self._has_float([each]) for each in choices
        ]
        listed = [str(each.to_py()) for each, is_in in zip(choices, is_listed, strict=True) if is_in]
        tests = [
            self._test(exp.EQ, value, c) for c, is_in in zip(choices, is_listed, strict=True) if not is_in
        ]
        # Quoted choices come first, so that 'C5' in the list keeps that value from being read as a number.
        return exp.or_(*tests, *([call(exact.membership(listed), self._plain(value))] if listed else []))

    def _arithmetic(self, node: Any) -> Any:
        sides = node.this, node.expression
        kinds = list(map(self._type_of, sides))
        if not all(kind and (is_number(kind) or kind in (pa.string(), pa.null())) for kind in kinds):
            return None  # such as a date and an interval
        if not (self._has_text(sides) or any(map(self._was_text, sides))):
            return None
        if self._has_float(sides):
            left, right = (self._number(side, "DOUBLE") for side in sides)
            return type(node)(this=left, expression=right)
        numbers = (self._number(side, exact.NUMBER_SQL) for side in sides)
        return call(exact.arithmetic(_COMPUTING[type(node)]), *numbers)

    def _extreme(self, kind: Any, arguments: Sequence[Any]) -> Any:
        """``greatest`` and ``least`` pass over nulls."""
        if not self._has_text(arguments):
            return None
        branches = []
        for at, own in enumerate(arguments[:-1]):
            beats = (
                exp.Anonymous(this="coalesce", expressions=[self._test(kind, own, later), exp.true()])
                for later in arguments[at + 1 :]
            )
            is_best = exp.and_(exp.paren(own).is_(exp.Null()).not_(), *beats)
            branches.append(exp.If(this=is_best, true=own.copy()))
        case = exp.Case(ifs=branches, default=arguments[-1].copy())
        self._prepare_case(case)
        return case

    def _prepare_case(self, node: Any) -> None:
        branches = node.args["ifs"]
        if node.this and self._mixes([node.this, *(branch.this for branch in branches)]):
            for branch in branches:
                branch.set("this", self._test(exp.EQ, node.this, branch.this))
            node.set("this", None)
        self._keep_text(
            list(filter(None, [*(each.args["true"] for each in branches), node.args.get("default")]))
        )

    def _prepare_cast(self, node: Any, value: Any) -> None:
        wanted = exp.DataType.build(function_name(node), "spark") if function_name(node) else node.to
        if wanted.is_type(*exp.DataType.TEXT_TYPES) and self._was_text(value):
            value.replace(self._text(value))
        elif wanted.is_type(*exp.DataType.NUMERIC_TYPES) and self._is_text(value):
            plain = call(exact.reading(self._spelling_of(value), or_null=bool(node.args.get("safe"))), value)
            is_whole = wanted.is_type(*exp.DataType.INTEGER_TYPES)
            value.replace(call(exact.WITHOUT_ZERO_PLACES, plain) if is_whole else plain)

    def _keep_text(self, choices: Sequence[Any]) -> None:
        """The numbers among the choices become text, so that 007 does not become 7.0."""
        for choice in choices if self._has_text(choices) else ():
            if (kind := self._type_of(choice)) and is_number(kind):
                choice.replace(self._text(choice))

    def _plain(self, node: Any) -> Any:
        return call(exact.reading(self._spelling_of(node)), node) if self._is_text(node) else node.copy()

    def _number(self, node: Any, kind: str) -> Any:
        return exp.Cast(this=self._plain(node), to=exp.DataType.build(kind, "spark"))

    def _text(self, number: Any) -> Any:
        if self._was_text(number):
            return call(exact.writing(self._spelling), self._number(number, exact.NUMBER_SQL))
        text = exp.Cast(this=number.copy(), to=exp.DataType.build("string", "spark"))
        marks = [exp.Literal.string(mark) for mark in ".,"]
        has_comma = self._spelling.decimal == ","
        return exp.Anonymous(this="replace", expressions=[text, *marks]) if has_comma else text

    def _spelling_of(self, *texts: Any) -> Spelling:
        """Text whose commas the user has replaced by points has no decimal comma left."""
        arguments = (each.expressions[1:] for text in texts for each in text.find_all(exp.Anonymous))
        has_points = [",", "."] in ([each.name for each in some] for some in arguments)
        return Spelling(None) if has_points and self._spelling.decimal == "," else self._spelling

    def _type_of(self, node: Any) -> pa.DataType | None:
        """A lambda's first variable has the type of the elements that it is given."""
        scope = node.find_ancestor(exp.Lambda) if isinstance(node.unnest(), exp.Identifier) else None
        if scope and scope.expressions[0].name == node.unnest().name and function_name(scope.parent):
            kind = self._type_of(scope.parent.expressions[0])
            return kind.value_type if kind and pa.types.is_list(kind) else None
        return self._type_in_a_row(node)

    def _is_text(self, node: Any) -> bool:
        return bool(self._type_of(node) == pa.string())

    def _has_text(self, nodes: Sequence[Any]) -> bool:
        return any(map(self._is_text, nodes))

    def _has_float(self, nodes: Sequence[Any]) -> bool:
        return any(kind and pa.types.is_floating(kind) for kind in map(self._type_of, nodes))

    def _mixes(self, nodes: Sequence[Any]) -> bool:
        return self._has_text(nodes) and any(kind and is_number(kind) for kind in map(self._type_of, nodes))

    def _was_text(self, node: Any) -> bool:
        """Tell whether this is a NUMBER that was computed from text."""
        kind = self._type_of(node) if any(map(operation_of, node.walk())) else None
        return kind is not None and pa.types.is_decimal(kind) and kind.scale == exact.PLACES


_ENDS = ((exp.GTE, "low"), (exp.LTE, "high"))


def _as_typed(node: Any, test: Any) -> Any:
    """Keep the NOT of ``NOT IN`` and ``NOT BETWEEN``."""
    return exp.paren(exp.not_(test) if node.args.get("negate") else test)
