"""Decide which column of a source plays which part, and check its type."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from armspark.arrow import format_type
from armspark.config.sections import BasketsConfig
from armspark.config.values import Expr
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.inputs.layouts import not_a_flag
from armspark.inputs.names import FILE, ITEMS, ROW, ColumnResolver, Path
from armspark.inputs.source import Source
from armspark.text import quote_identifier

if TYPE_CHECKING:
    from armspark.inputs.sql.parsing import Sql

_UNNAMED_INDEX = re.compile(r"|_c\d+|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class ColumnBinding:
    """A column of the lines, and where its values come from."""

    # segment_0, key_0, item, label, day, customer, value, period, passes or file;
    # flag_0 or attribute_0; or index_0, which is no item
    name: str
    value: str | Sql  # a column as the source spells it
    setting: str
    title: str  # its name in the tables that a job writes

    @property
    def kind(self) -> str:
        return self.name.partition("_")[0]

    @property
    def columns(self) -> list[str]:
        """Those of the source that it reads."""
        if isinstance(self.value, str):
            return [] if self.value in (ROW, FILE) else [self.value]
        return self.value.columns

    def paths(self, *, needed: bool = False) -> set[Path]:
        """The same, down to the fields."""
        return (
            {(name,) for name in self.columns}
            if isinstance(self.value, str)
            else self.value.paths(needed=needed)
        )


def parsed(
    text: str,
    setting: str,
    names: ColumnResolver,
    decimal: str | None = None,
    *,
    is_ours: bool = False,
    is_amount: bool = False,
) -> Sql:
    from armspark.inputs.sql.parsing import Sql  # a job without SQL is spared the parser's import

    return Sql(text, setting, names, decimal, is_ours=is_ours, is_amount=is_amount)


def roles_of(
    source: Source,
    config: BasketsConfig,
    exclude: Collection[str],
    unread: Collection[str | Expr],
    *,
    labelled: bool,
) -> list[ColumnBinding]:
    """Return the columns to read, in the order of a log's lines. The ``unread`` are no items either."""
    names = source.names

    def role(name: str, value: str | Expr, key: str, untitled: str = "") -> ColumnBinding:
        setting = f"input.{key}"
        if isinstance(value, str):
            struct, dot, field = value.partition(".")
            if not dot or names.find_index(value) is not None or names.find_index(struct) is None:
                return ColumnBinding(name, names.spelt(value, setting), setting, names.spelt(value, setting))
            untitled = field.rpartition(".")[2]
        sql = parsed(str(value), setting, names, config.decimal, is_amount=name == "value")
        return ColumnBinding(name, sql, setting, sql.alias or untitled)

    def several(kind: str, values: tuple[str | Expr, ...], key: str, untitled: str) -> list[ColumnBinding]:
        return [
            role(f"{kind}_{at}", value, key, f"{untitled}_{at + 1}" if len(values) > 1 else untitled)
            for at, value in enumerate(values)
        ]

    roles = several("segment", config.segment_by, "segment_by", "segment")
    roles += several("key", config.basket, "basket", "basket") or [
        ColumnBinding("key_0", ROW, "input.basket", "basket")
    ]
    if not config.has_item_columns:
        if not config.item and not source.is_text:
            raise ConfigError(
                ErrorCode.MISSING_SETTING,
                "input.item is missing.",
                hint="With layout: baskets, set it to the column of lists.",
                setting="input.item",
            )
        roles.append(role("item", config.item or ITEMS, "item"))
    if config.label and labelled:
        roles.append(role("label", config.label, "label"))
    if config.window:
        roles.append(role("day", config.window.column, "window.column"))
    named = {"customer": config.customer, "value": config.value}
    roles += [role(name, value, name) for name, value in named.items() if value]
    if config.period:
        roles.append(role("period", config.period.column, "period.column"))
    if config.has_item_columns:
        taken = {*source.not_items, *(column for role in roles for column in role.columns)}
        for value in unread:
            taken.update(
                parsed(
                    quote_identifier(value) if isinstance(value, str) else str(value), "input", names
                ).columns
            )
        kind = "flag" if config.layout == "one_hot" else "attribute"
        roles += _of_items(kind, [column for column in names.columns if column not in taken], names, exclude)
        roles.append(ColumnBinding("file", FILE, "input.path", ""))
    if config.basket_where:
        roles.append(role("passes", Expr(config.basket_where), "basket_where"))
    return roles


def check_type(role: ColumnBinding, kind: pa.DataType, layout: str) -> None:
    """Raise unless values of this type can play the role."""
    column, types = str(role.value), pa.types
    create_error = partial(_create_type_error, role.setting, column, kind)
    if role.kind == "item":
        if types.is_list(kind) and layout == "lines":
            raise create_error("If each row is a whole basket, set layout: baskets.")
        if not (types.is_list(kind) or types.is_string(kind)) and layout == "baskets":
            raise create_error(
                "If a row is one purchase, set layout: lines.",
                ", but layout: baskets needs arrays, or text that lists items",
            )
        element = kind.value_type if types.is_list(kind) else kind
        if types.is_list(kind) and types.is_struct(element):
            raise create_error(f"Name the field that holds the item, as in {column}.{element[0].name}.")
        if not types.is_floating(element):  # whose values must be whole
            check_item_type(element, column, role.setting)
    elif role.kind == "attribute":
        if types.is_nested(kind) or types.is_binary(kind):
            raise create_error("Name that column under itemsets.exclude.", ", which are not categories")
    elif role.kind == "flag":
        if types.is_nested(kind) or types.is_temporal(kind) or types.is_binary(kind):
            raise not_a_flag(None, column, f"{format_type(kind)} values")
    elif role.kind == "value":
        if not (is_item_type(kind) or types.is_floating(kind)):
            raise create_error("Name a column of numbers.", ", which are not amounts")
    elif role.kind in ("day", "period"):
        if not (types.is_string(kind) or types.is_integer(kind) or types.is_date(kind)):
            raise create_error("Name a column of dates, timestamps or text.")
    elif role.kind not in ("index", "passes") and (types.is_nested(kind) or types.is_null(kind)):
        raise create_error("Name a column with one plain value in each row, or extract one with expr.")


def is_item_type(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def check_item_type(kind: pa.DataType, column: str, setting: str) -> None:
    if not is_item_type(kind):
        if pa.types.is_struct(kind):
            hint = f"Name the field that holds the item, as in {column}.{kind[0].name}."
        else:
            hint = (
                f'Name another column, or convert this one, as in item: {{expr: "cast({column} as string)"}}.'
            )
        raise _create_type_error(setting, column, kind, hint, ", but an item is text or a whole number")


def _create_type_error(
    setting: str, column: str, data_type: pa.DataType, hint: str, explanation: str = ""
) -> InputError:
    """Create the error for a column of the wrong type. ``explanation`` continues the message's sentence."""
    return InputError(
        ErrorCode.INVALID_COLUMN_TYPE,
        f"{setting}: {column} holds {format_type(data_type)} values{explanation}.",
        hint=hint,
        setting=setting,
        column=column,
        data_type=format_type(data_type),
    )


def _of_items(
    kind: str, rest: list[str], names: ColumnResolver, exclude: Collection[str]
) -> list[ColumnBinding]:
    indexes = [column for column in rest if _UNNAMED_INDEX.fullmatch(column) or column in exclude]
    items = [names.spelt(column, "") for column in rest if column not in indexes]
    if not items:
        raise InputError(
            ErrorCode.COLUMN_NOT_FOUND,
            f"{names.origin} has no column left to be an item.",
            hint="Check layout and separator.",
            setting="input.layout",
            origin=names.origin,
            available_columns=list(names.columns),
        )
    return [
        ColumnBinding(f"{own}_{at}", column, "input.layout", column)
        for own, columns in ((kind, items), ("index", indexes))
        for at, column in enumerate(columns)
    ]
