"""Write a parsed expression as the SQL that Spark is given."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlglot import exp
from sqlglot.dialects.spark import Spark

from armspark.inputs.sql.compiler import function_name, operation_of
from armspark.inputs.sql.spelling import is_iso_day

_MOST_REPEATED = 600  # characters of an argument that is written out for each use
_NEVER_NULL_BY_THEMSELVES = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Paren, exp.Not, exp.Neg, exp.And, exp.Or),
    *(exp.Predicate, exp.DataType, exp.DataTypeParam),
)


def printed(tree: Any) -> str:
    holder = exp.Paren(this=tree.copy())
    for node in reversed(list(holder.this.walk())):
        if operation := operation_of(node):
            arguments = [_operand(each) for each in node.expressions]
            if not operation.repeats_arguments or max(map(len, arguments)) <= _MOST_REPEATED:
                sql = operation.for_spark(*arguments)
            else:  # a function over arrays of one value is Spark's only way to name a value
                names = ["first_value", "second_value"][: len(arguments)]
                arrays = ", ".join(f"array({each})" for each in arguments)
                function = "transform" if len(names) == 1 else "zip_with"
                named = names[0] if len(names) == 1 else f"({', '.join(names)})"
                sql = f"{function}({arrays}, {named} -> {operation.for_spark(*names)})[0]"
            node.replace(exp.Var(this=f"({sql})"))
        elif isinstance(node, exp.IntDiv):  # sqlglot would divide doubles
            node.replace(exp.Var(this=f"({_operand(node.this)} div {_operand(node.expression)})"))
    return str(holder.this.sql(Spark, comments=False))


def not_false(parts: Sequence[Any], partitions: Collection[str]) -> tuple[str, str]:
    """Return SQL that keeps the rows for which no part is false, and SQL that tells if one is null.

    Spark skips partitions and row groups only by tests of a plain form, so each part keeps that form.
    """
    keeps, nulls, earlier = [], [], list[str]()
    for part in parts:
        sql, columns = f"({printed(part)})", list(part.find_all(exp.Column))
        reads_rows = {column.parts[0].name.lower() for column in columns} - set(map(str.lower, partitions))
        is_null = f"{sql} IS NOT TRUE"
        if earlier and reads_rows and any(map(_may_fail, part.walk())):
            # A row that an earlier part rejects, if only as null, must not make this one fail.
            keeps.append(f"CASE {' '.join(earlier)} ELSE coalesce({sql}, true) END")
        elif columns and all(map(_is_never_null_by_itself, part.walk())):
            has_null = " OR ".join(dict.fromkeys(f"{printed(column)} IS NULL" for column in columns))
            is_null = f"({has_null}) AND {sql} IS NULL"  # so most rows are not tested twice
            keeps.append(f"({sql} OR {is_null})")
        else:
            keeps.append(f"({sql} OR {sql} IS NULL)")
        earlier.append(f"WHEN {sql} IS NOT TRUE THEN true")
        nulls.append(f"WHEN {is_null} THEN true")
    return " AND ".join(keeps), f"CASE {' '.join(nulls)} ELSE false END"


def _operand(node: Any) -> str:
    sql = str(node.sql(Spark, comments=False))
    return sql if isinstance(node, exp.Column | exp.Literal | exp.Var | exp.Paren) else f"({sql})"


def _is_never_null_by_itself(node: Any) -> bool:
    return isinstance(node, _NEVER_NULL_BY_THEMSELVES) or type(node) is exp.Cast or bool(operation_of(node))


def _may_fail(node: Any) -> bool:
    if operation_of(node):
        return not is_iso_day(node.expressions[-1].name)
    converts = type(node) is exp.Cast or function_name(node).startswith("to_")
    return (converts and node.find(exp.Column) is not None) or isinstance(node, exp.Div | exp.Mod)
