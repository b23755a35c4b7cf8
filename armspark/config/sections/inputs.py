"""The sections that describe the data to read: ``input`` and ``catalogue``."""

from __future__ import annotations

import datetime
from typing import Annotated, Any

from pydantic import Field, model_validator

from armspark.config import values
from armspark.config.sections.base import ConfigSection, MissingKeysError
from armspark.config.values import make_choice_validator
from armspark.errors import ConfigError, ErrorCode


class WindowConfig(ConfigSection):
    """``input.window``: the range of days to read.

    Attributes:
        column: A date, timestamp, text or partition column.
        days: The number of days, ending with the run's date. It excludes ``from`` and ``to``.
        from_: The first day. Its key is ``from``.
        to: The last day.
        format: The order of day, month and year in a text column. By default it is inferred.
        require_last_day: Fail if the last day has no rows.
        baskets_span_days: Allow many basket keys to have rows on several days.
    """

    column: values.NonBlankString
    days: values.OptionalCount = None
    from_: values.IsoDate | None = Field(None, alias="from")
    to: values.IsoDate | None = None
    format: values.DateFormat | None = None
    require_last_day: bool = False
    baskets_span_days: bool = False

    @model_validator(mode="after")
    def _validate_date_range(self) -> WindowConfig:
        has_explicit_bounds = bool(self.from_ or self.to)
        if bool(self.days) == has_explicit_bounds:
            raise ValueError("set either days, which end with --date, or from and to.")
        if self.from_ and self.to and self.from_ > self.to:
            raise ValueError(f"from ({self.from_}) is after to ({self.to}).")
        return self

    def resolve_date_range(
        self, date: datetime.date | None
    ) -> tuple[datetime.date | None, datetime.date | None]:
        """Return the first and the last day of the window, inclusive. None means unbounded.

        Args:
            date: The value of ``--date``, if any. It is the last day unless ``to`` is set.

        Raises:
            ConfigError: If ``days`` or ``require_last_day`` is set, and the last day is unknown.
        """
        last_day = self.to or date
        if last_day is None and (self.days or self.require_last_day):
            setting = "input.window.days" if self.days else "input.window.require_last_day"
            raise ConfigError(
                ErrorCode.DATE_REQUIRED,
                f"{setting} needs the window's last day.",
                hint="Add --date YYYY-MM-DD.",
                setting=setting,
            )
        if last_day and self.days:
            first_ordinal = max(last_day.toordinal() - self.days + 1, datetime.date.min.toordinal())
            return datetime.date.fromordinal(first_ordinal), last_day
        return self.from_, last_day


class PeriodConfig(ConfigSection):
    """``input.period``: the periods of the trend table.

    Attributes:
        column: The date of each row.
        by: The length of a period.
        format: The order of day, month and year in a text column. By default it is inferred.
    """

    column: values.ColumnReference
    by: Annotated[str, make_choice_validator("day", "week", "month", "quarter", "year")] = "month"
    format: values.DateFormat | None = None


class BasketsConfig(ConfigSection):
    """The keys of ``input`` that say how rows form baskets. They apply to every source, also a DataFrame.

    Attributes:
        layout: ``lines`` has a row for each purchase, and the others a row for each basket: ``baskets`` with
            a list of items, ``one_hot`` with a column for each item, ``attributes`` for each category.
        basket: The columns of the basket key. Optional except with ``lines``.
        item: The column of the item, or with ``baskets`` of the list of items.
        item_separator: With ``baskets``, the text between the items in a cell.
        label: The column of item names.
        where: A SQL condition. Rows that fail it are dropped.
        basket_where: A SQL condition. Baskets in which no row passes it are dropped.
        decimal: The decimal mark of numbers in text.
        window: The range of days to read.
        max_basket_size: Baskets with more distinct items are dropped.
        segment_by: The columns whose groups are mined separately.
        min_segment_baskets: Segments with fewer baskets are skipped.
        customer: The column of the customer id.
        value: The column of each line's sales value.
        period: The periods of the trend table.
    """

    layout: Annotated[str, make_choice_validator("lines", "baskets", "one_hot", "attributes")] = "lines"
    basket: values.ColumnReferences = ()
    item: values.ColumnReference | None = None
    item_separator: values.ItemSeparator | None = None
    label: values.ColumnReference | None = None
    where: values.NonBlankString | None = None
    basket_where: values.NonBlankString | None = None
    decimal: values.DecimalMark | None = None
    window: WindowConfig | None = None
    max_basket_size: values.OptionalCount = None
    segment_by: values.ColumnReferences = ()
    min_segment_baskets: values.OptionalCount = None
    customer: values.ColumnReference | None = None
    value: values.ColumnReference | None = None
    period: PeriodConfig | None = None

    @property
    def has_item_columns(self) -> bool:
        """Whether every column that has no other role holds items."""
        return self.layout in ("one_hot", "attributes")

    @model_validator(mode="after")
    def _validate_layout(self) -> BasketsConfig:
        missing_keys = [key for key in ("basket", "item") if not getattr(self, key)]
        if self.layout == "lines" and missing_keys:
            raise MissingKeysError(
                f"{' and '.join(missing_keys)} must be set: basket is the column that identifies a "
                "transaction, and item the column of the purchased product. If each row is one basket, set "
                "layout: baskets, one_hot or attributes.",
                missing_keys=missing_keys,
            )
        if self.has_item_columns and self.item:
            raise ValueError(f"with layout: {self.layout} the columns are the items. Remove item.")
        if self.item_separator and self.layout != "baskets":
            raise ValueError("item_separator needs layout: baskets, in which a cell may list items.")
        if self.layout != "lines" and self.label:
            raise ValueError("label needs layout: lines. For other layouts, name the items with a catalogue.")
        if self.layout != "lines" and self.value:
            raise ValueError("value needs layout: lines, in which each purchase has a row for its value.")
        if self.min_segment_baskets and not self.segment_by:
            raise ValueError("min_segment_baskets needs segment_by.")
        if self.item and self.item in self.basket:
            raise ValueError(
                f"{self.item} is both the basket and the item, so no basket could contain two items."
            )
        return self


class SourceConfig(ConfigSection):
    """The keys of ``input`` and ``catalogue`` that say where rows come from.

    Attributes:
        path: Files, directories or globs. It excludes ``table``.
        table: A table or view in Spark's catalog.
        format: The file format. By default it is inferred from the file names.
        separator: The field separator of CSV. By default it is inferred from the header.
        encoding: The text encoding of CSV and JSON.
    """

    path: values.NonBlankStrings = ()
    table: values.TableName | None = None
    format: Annotated[str, make_choice_validator("parquet", "orc", "json", "csv", "xlsx")] | None = None
    separator: values.Separator | None = None
    encoding: values.Encoding = "utf-8"

    @model_validator(mode="after")
    def _validate_source(self) -> SourceConfig:
        if not (self.path or self.table):
            raise MissingKeysError("set either path or table.", missing_keys=["path", "table"])
        if self.path and self.table:
            raise ValueError("set either path or table, not both.")
        return self


class InputConfig(BasketsConfig, SourceConfig):
    """``input``: the transactions. Its two additional keys are for text files with one basket on each line.

    Attributes:
        header: Whether the first line is a header. By default it is inferred.
        skip_columns: The number of leading cells that are not items. By default it is inferred.
    """

    header: bool | None = None
    skip_columns: values.CountOrZero | None = None

    @property
    def is_basket_per_line(self) -> bool:
        """Whether the input is text in which each line lists the items of one basket."""
        return self.layout == "baskets" and not self.item

    @model_validator(mode="after")
    def _validate_basket_file_keys(self) -> InputConfig:
        if (self.header is False or self.skip_columns) and not self.is_basket_per_line:
            setting = "skip_columns" if self.skip_columns else "header: false"
            raise ValueError(
                f"{setting} applies only to text with one basket on each line, that is layout: baskets "
                "without item. Other files need a header that names their columns."
            )
        return self

    def resolve_run_date(self, date: datetime.date | None) -> datetime.date:
        """Return the last day of a run's data.

        Args:
            date: The value of ``--date``. If it is None, the result is ``window.to`` or today in UTC,
                whichever is earlier.

        Raises:
            ConfigError: If ``date`` is later than tomorrow.
        """
        today = datetime.datetime.now(datetime.UTC).date()
        tomorrow = today + datetime.timedelta(days=1)  # allowed, because it has begun in some time zones
        if date and date > tomorrow:
            raise ConfigError(
                ErrorCode.DATE_IN_FUTURE,
                f"--date: {date} is in the future, and its run would stay the latest until then.",
                hint=f"Set it to the last day of the data. Today is {today}.",
                setting="--date",
                value=date,
            )
        if date:
            return date
        if self.window and self.window.to:
            return min(self.window.to, today)
        return today


class CatalogueConfig(SourceConfig):
    """``catalogue``: a table of products that names or groups the items.

    Attributes:
        item: The column that holds the input's items.
        label: The columns whose values, joined by a space, name an item.
        level: A column whose value replaces each item before counting. It excludes ``levels``.
        levels: Columns whose values are mined in addition to the items.
    """

    item: values.NonBlankString
    label: values.NonBlankStrings = ()
    level: values.NonBlankString | None = None
    levels: values.NonBlankStrings = ()

    @property
    def level_names(self) -> tuple[str, ...]:
        """The levels that a rule's side can be limited to: ``item``, then ``levels``. Empty without those."""
        if not self.levels:
            return ()
        return (self.item, *self.levels)

    @model_validator(mode="after")
    def _validate_levels(self) -> CatalogueConfig:
        if self.level and self.levels:
            raise ValueError(
                "level mines groups instead of items, and levels in addition to them. Set only one."
            )
        distinct_names = {name.lower() for name in self.level_names}
        if len(distinct_names) < len(self.level_names):
            raise ValueError(f"levels must name columns other than {self.item}, and each only once.")
        return self


class FrameCatalogueConfig(CatalogueConfig):
    """A catalogue that is passed to the Python API.

    Attributes:
        frame: The caller's data frame.
    """

    frame: Any

    @model_validator(mode="after")
    def _validate_source(self) -> FrameCatalogueConfig:
        """Override the inherited validator: ``frame`` is the source, so no path or table is required."""
        return self
