"""What ``armspark.mine`` returns."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa

from armspark.api.frames import convert_table
from armspark.config.sections import RulesConfig
from armspark.config.validation import validate_keywords, validate_section
from armspark.engine.base import Engine, LazyTable, extract_side_outputs
from armspark.errors import ArmsparkError, ConfigError, ErrorCode
from armspark.jobs.mining_steps import SUMMARY_RULE_COUNT, MiningParameters, append_top_rules
from armspark.mining.miner import MiningResult
from armspark.model.condensed_itemsets import CondensedItemsets
from armspark.results.formatting import (
    create_measure_formatters,
    describe_mining_scope,
    format_table_cells,
    get_display_measures,
)
from armspark.results.ranking import collect_top_rules, describe_low_customer_rules, get_default_measure
from armspark.rules.output_tables import derive_output_tables
from armspark.store.schemas import ITEMSETS_TABLE, RULES_TABLE, TREND_TABLE
from armspark.text import pluralize


class Result:
    """The tables of one call of ``armspark.mine``, in the library of its input.

    They no longer depend on the input. Outside Spark, each is computed when it is first used.

    Attributes:
        baskets: The number of baskets.
        segments: Each segment's values and counts, as in the manifest.
        min_count: The count at which an itemset is frequent. None with segments, which each have their own.
        notes: What the command's summary would remark on, such as skipped rows.
    """

    def __init__(
        self, engine: Engine, library: str, mining_result: MiningResult, parameters: MiningParameters
    ) -> None:
        self._engine = engine
        self._library = library
        self._mining_result = mining_result
        self._parameters = parameters
        self._frames: dict[str, Any] = {}
        self._is_closed = False
        self._tables = derive_output_tables(
            engine,
            mining_result.itemsets,
            parameters.itemsets.keep,
            parameters.rules,
            parameters.limits.max_rules,
        )
        self._exit_stack = ExitStack()
        self._exit_stack.callback(self._tables.close)

        self.baskets = mining_result.statistics["baskets"]
        self.segments = mining_result.statistics["segments"]
        self.min_count = mining_result.statistics["min_count"]
        self.notes = mining_result.notes + self._tables.notes

    @property
    def itemsets(self) -> Any:
        """The table of frequent itemsets."""
        return self._get_frame(ITEMSETS_TABLE, self._tables.itemsets)

    @property
    def rules(self) -> Any:
        """The table of rules. It is empty unless ``min_confidence`` was given."""
        return self._get_frame(RULES_TABLE, self._tables.rules)

    @property
    def trend(self) -> Any:
        """Each itemset's count in each period. It needs the keyword ``period``."""
        if not self._tables.trend:
            raise ConfigError(
                ErrorCode.RUN_TABLE_MISSING,
                "This result has no trend.",
                hint='Mine again with period={"column": "sold", "by": "month"}.',
                table=TREND_TABLE,
            )
        return self._get_frame(TREND_TABLE, self._tables.trend)

    def with_rules(self, **changes: Any) -> Result:
        """Return a result with other rules, without counting again. It is closed together with this one.

        Args:
            **changes: Keys of the section ``rules``. The others keep their values.
        """
        validate_keywords(changes, RulesConfig.get_valid_keys())
        rules_config = validate_section(RulesConfig, {**dict(self._parameters.rules or ()), **changes})
        parameters = replace(self._parameters, rules=rules_config)
        result = Result(self._engine, self._library, self._mining_result, parameters)
        return self._exit_stack.enter_context(result)

    def close(self) -> None:
        """Free what Spark's executors hold for this result, and for those that ``with_rules`` derived."""
        self._is_closed = True
        self._exit_stack.close()

    def __enter__(self) -> Result:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<armspark.Result: {self._format_heading()}>"

    def _repr_html_(self) -> str:
        """Return what a notebook displays: the counts, the notes and the best rules."""
        paragraphs = [self._format_heading(), *(f"Note: {note}" for note in self.notes)]
        table_html = ""
        if self._can_compute_tables:
            top_rule_batches = self._tables.rules.batches.map_partitions(_select_top_rules).collect()
            notes = describe_low_customer_rules(top_rule_batches, SUMMARY_RULE_COUNT)
            paragraphs += [f"Note: {note}" for note in notes]
            top_rules = collect_top_rules(top_rule_batches, SUMMARY_RULE_COUNT)
            if top_rules.num_rows:
                table_html = _render_rules_table(top_rules)
            elif self._parameters.rules:
                paragraphs.append("No rule passed. Lower min_support or min_confidence.")
            else:
                paragraphs.append("The itemsets are in .itemsets. There are no rules without min_confidence.")
        return "".join(_render_element("p", text) for text in paragraphs) + table_html

    @property
    def _can_compute_tables(self) -> bool:
        """Closing releases only what Spark holds, so the tables of other libraries stay available."""
        return not (self._is_closed and self._library == "pyspark")

    def _format_heading(self) -> str:
        itemsets = self._mining_result.itemsets
        adjective = self._parameters.itemsets.keep if isinstance(itemsets, CondensedItemsets) else "frequent"
        itemset_count = pluralize(len(itemsets), f"{adjective} itemset")
        scope = describe_mining_scope(self._mining_result.statistics)
        return f"{pluralize(self.baskets, 'basket')}, {itemset_count} {scope}"

    def _get_frame(self, name: str, table: LazyTable[pa.RecordBatch]) -> Any:
        if not self._can_compute_tables:
            raise ArmsparkError(
                ErrorCode.RESULT_CLOSED,
                "This result is closed.",
                hint="Write or collect its tables before close().",
            )
        if name not in self._frames:
            self._frames[name] = convert_table(self._engine, table, self._library)
        return self._frames[name]


def _select_top_rules(batches: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """Consume a task's rules, and return only the best of them."""
    top_rule_batches: list[pa.RecordBatch] = []
    for _ in extract_side_outputs(append_top_rules(batches), top_rule_batches.append):
        pass
    return top_rule_batches


def _render_rules_table(rules: pa.Table) -> str:
    measures = get_display_measures(rules.column_names)
    headings, rows = format_table_cells(rules, create_measure_formatters(measures))
    alignments = ["left"] * (len(headings) - len(measures)) + ["right"] * len(measures)

    def render_row(tag: str, cells: Sequence[str]) -> str:
        elements = (
            _render_element(tag, cell, alignment) for cell, alignment in zip(cells, alignments, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>"

    ranking_measure = get_default_measure(rules.column_names)
    caption = f"The best rules by {ranking_measure}, one for each itemset. All are in .rules."
    parts = [_render_element("caption", caption), render_row("th", headings)]
    parts += [render_row("td", row) for row in rows]
    return f"<table>{''.join(parts)}</table>"


def _render_element(tag: str, text: str, alignment: str = "left") -> str:
    return f'<{tag} style="text-align: {alignment}">{html.escape(text)}</{tag}>'
