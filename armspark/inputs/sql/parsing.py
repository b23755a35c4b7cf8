"""One ``where`` or ``expr``: what it reads, and its form for Arrow or for Spark."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import SqlglotError

from armspark.arrow import normalize_type
from armspark.engine.sql_errors import (
    SqlExpression,
    SqlFailure,
    create_invalid_sql_error,
    create_sql_evaluation_error,
)
from armspark.errors import ErrorCode, InputError, NeedsSparkError
from armspark.inputs.names import ColumnResolver, Path
from armspark.inputs.sql.compiler import Compiler, InvalidError, conjuncts, function_name
from armspark.inputs.sql.for_spark import not_false, printed
from armspark.inputs.sql.spelling import Spelling
from armspark.inputs.sql.terms import Term, UnsupportedError
from armspark.inputs.sql.text_as_numbers import TextAsNumbers

if TYPE_CHECKING:
    from armspark.engine.spark.frames import SparkFrame

_NOT_REPEATABLE = {
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "reflect", "java_method"),
    *("try_reflect", "monotonically_increasing_id", "spark_partition_id", "input_file_name"),
}
_EXPECTING_NULL = ("coalesce", "nvl", "nvl2", "ifnull", "isnull", "isnotnull", "equal_null", "concat_ws")
_SPARK: Any = Spark.parser_class


class _Parser(_SPARK):
    """Leaves each function under the name and with the arguments that were typed."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    NO_PAREN_FUNCTION_PARSERS: ClassVar[Any] = {"CASE": _SPARK.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    FUNCTION_PARSERS: ClassVar[Any] = {n: _SPARK.FUNCTION_PARSERS[n] for n in ("CAST", "TRY_CAST", "EXTRACT")}


class Sql:
    def __init__(
        self,
        text: str,
        setting: str,
        names: ColumnResolver,
        decimal: str | None = None,
        *,
        is_ours: bool = False,
        is_amount: bool = False,
    ) -> None:
        """SQL that ``is_ours`` means what it says, and its text is never read as numbers.

        ``is_amount`` selects the hints for a failure, as ``SqlExpression`` describes.
        """
        self.text = text
        self._names = names
        self._expression = SqlExpression(setting, text, is_amount)
        self._spelling = None if is_ours else Spelling(decimal)
        self._tree: Any = None
        self._fault, self.alias = "it is not one expression.", ""
        words = None
        try:
            words = {token.text.lower() for token in Spark().tokenize(text)}
            self._tree = _tree_of(text)
        except SqlglotError as error:
            self._fault = f"{str(error).partition('. Line ')[0].partition(' for <class')[0]}."
        except RecursionError:
            self._fault = "it is nested too deeply."
        if isinstance(self._tree, exp.Alias):
            self._tree, self.alias = self._tree.this, self._tree.alias
        if self._tree:
            words = {name.name.lower() for name in self._tree.find_all(exp.Identifier)}
        self.columns = [column for column in names.columns if column.lower() in (words or ())]
        if self.calls & _NOT_REPEATABLE:
            raise InputError(
                ErrorCode.NONDETERMINISTIC_SQL,
                f"{setting}: {text} is not deterministic, so a retried task would see other rows.",
                hint="To take a sample, use a hash of the key, such as pmod(hash(order_id), 10) = 0.",
                setting=setting,
                value=text,
            )

    def __str__(self) -> str:
        return self.text

    @property
    def calls(self) -> set[str]:
        return set(map(function_name, self._tree.find_all(exp.Anonymous) if self._tree else ()))

    def paths(self, *, needed: bool = False) -> set[Path]:
        """Return the columns and fields that it names. One that it tests for null is not ``needed``."""
        named: dict[Path, bool] = {}
        for node in self._tree.find_all(exp.Column) if self._tree else ():
            top, *fields = (part.name for part in node.parts)
            if (position := self._names.find_index(top)) is not None:
                path = (self._names.columns[position], *fields)
                named[path] = named.get(path, False) or _expects_null(node)
        return {path for path, expects_null in named.items() if not (needed and expects_null)}

    def type_in(self, schema: pa.Schema, zone: str) -> pa.DataType | None:
        return Compiler(schema, zone).type_of(self._tree) if self._tree else None

    def on_arrow(
        self, schema: pa.Schema, zone: str, origin: str, *, is_condition: bool = False
    ) -> tuple[Callable[[pa.RecordBatch], pa.Array], pa.DataType]:
        """Return what computes it for a batch, and its type. Raises NeedsSparkError if only Spark can."""
        compiler = Compiler(schema, zone, case_sensitive=self._names.case_sensitive)
        try:
            if self._tree is None:
                raise InvalidError(f"{self._fault} If Spark accepts it, set engine: spark.")
            tree = self._with_numbers(self._tree, compiler.type_of)
            term = compiler.condition(tree) if is_condition else compiler.term(tree)
        except UnsupportedError as error:
            reason = f"only Spark evaluates {error} in {self._expression.setting}"
            raise NeedsSparkError.from_reason(reason) from error
        except InvalidError as error:
            raise create_invalid_sql_error(self._expression, str(error), self._names.columns) from error
        return partial(_computed, term, self._expression, origin), term.type

    def for_spark(
        self, rows: SparkFrame, schema: pa.Schema, zone: str, *, is_condition: bool = False
    ) -> tuple[SparkFrame, str]:
        """Return the SQL that Spark is given, once it has accepted it for these rows."""
        return self._for_spark(rows, schema, zone, is_condition=is_condition)[:2]

    def without_false_rows(
        self, rows: SparkFrame, schema: pa.Schema, zone: str, partitions: Collection[str]
    ) -> tuple[SparkFrame, str]:
        """Drop the rows for which a condition is false. Return SQL that tells for which it is null."""
        rows, sql, tree = self._for_spark(rows, schema, zone, is_condition=True)
        is_faithful = tree is not None and (tree != self._tree or _tree_of(printed(tree)) == tree)
        keeps, is_null = not_false(conjuncts(tree) if is_faithful else [exp.Var(this=f"{sql}\n")], partitions)
        return rows.filter_rows(keeps), is_null

    def may_pass(self, zone: str, rows: pa.RecordBatch) -> pa.Array:
        """Evaluate those parts of a condition that we can, from these columns alone."""
        schema = pa.schema((field.name, normalize_type(field.type)) for field in rows.schema)
        compiler, passes = Compiler(schema, zone), [pa.repeat(True, len(rows))]
        for part in conjuncts(self._tree) if self._tree else ():
            with suppress(UnsupportedError, InvalidError, ValueError):
                passes.append(compiler.condition(self._with_numbers(part, compiler.type_of))(rows))
        return reduce(pc.and_kleene, passes)

    def _for_spark(
        self, rows: SparkFrame, schema: pa.Schema, zone: str, *, is_condition: bool
    ) -> tuple[SparkFrame, str, Any]:
        compiler, asked = Compiler(schema, zone), cache(rows.infer_expression_type)
        tree = self._tree and self._with_numbers(
            self._tree, lambda node: compiler.type_of(node) or asked(printed(node))
        )
        sql = self.text if tree == self._tree and not self.alias else printed(tree)
        rows = rows.validate_sql(sql, self._expression, self._names.columns, is_condition=is_condition)
        return rows, sql, tree

    def _with_numbers(self, tree: Any, type_of: Callable[[Any], pa.DataType | None]) -> Any:
        return TextAsNumbers(type_of, self._spelling).applied_to(tree) if self._spelling else tree


def _tree_of(text: str) -> exp.Expression | None:
    dialect = Spark()
    tree, *others = _Parser(dialect=dialect).parse(dialect.tokenize(text), text)
    for literal in list(tree.find_all(exp.Literal)) if tree and tree.args else ():
        typed = text[literal.meta.get("start", 0) : literal.meta.get("end", -1) + 1]
        # Spark has escapes of its own, and reads two quotes in a row as one only from 4.1 on.
        if literal.is_string and ("\\" in typed or typed[1:-1].count(typed[:1] * 2)) and literal.parent:
            literal.replace(exp.Var(this=typed))
    return None if others else tree


def _expects_null(node: Any) -> bool:
    tests = (exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ)
    while (node := node.parent) and not isinstance(node, exp.Connector):
        if isinstance(node, tests) or function_name(node) in _EXPECTING_NULL:
            return True
    return False


def _computed(term: Term, expression: SqlExpression, origin: str, batch: pa.RecordBatch) -> pa.Array:
    try:
        return term.encoded(batch)
    except SqlFailure as failure:
        raise create_sql_evaluation_error(failure, [expression], origin) from failure
    except ValueError as error:
        raise create_sql_evaluation_error(SqlFailure.from_arrow_error(error), [expression], origin) from error
