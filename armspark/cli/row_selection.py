"""Turn the arguments that show, report and export share into a selection of a run's rows."""

import argparse
import logging

from armspark.errors import ConfigError, ErrorCode
from armspark.results.ranking import get_default_measure
from armspark.results.recommendations import RecommendationSelection
from armspark.results.selection import RowFilters, TableSelection, find_items_by_label
from armspark.store.runs import Run, open_run
from armspark.store.schemas import (
    ITEMSETS_TABLE,
    RECOMMENDATIONS_TABLE,
    RULES_TABLE,
    SUBSTITUTES_TABLE,
    TREND_TABLE,
)

logger = logging.getLogger(__name__)


def open_requested_run(arguments: argparse.Namespace) -> Run:
    """Open the run of show or export.

    Args:
        arguments: The parsed ``run_path``, ``itemsets`` and ``trend``.

    Raises:
        InputError: If there is no run, or if ``--itemsets`` or ``--trend`` is given for another job's run.
        ConfigError: If ``--trend`` is given for a run without a trend.
    """
    run = open_run(arguments.run_path)
    if arguments.trend or arguments.itemsets:
        run.require_mining_run()
    if arguments.trend and TREND_TABLE not in run.manifest:
        raise ConfigError(
            ErrorCode.RUN_TABLE_MISSING,
            f"--trend: {run.path} has no trend table.",
            hint="Mine again with input.period, such as {column: sold, by: month}.",
            setting="--trend",
            path=run.path,
            table=TREND_TABLE,
        )
    return run


def choose_table(run: Run, *, prefer_itemsets: bool) -> str:
    """Return the name of the main table of ``run``. ``prefer_itemsets`` is the value of ``--itemsets``."""
    if run.job_name == "recommend":
        return RECOMMENDATIONS_TABLE
    if run.job_name == "substitutes":
        return SUBSTITUTES_TABLE
    if prefer_itemsets or run.has_only_itemsets:
        return ITEMSETS_TABLE
    return RULES_TABLE


def select_rows(run: Run, table_name: str, arguments: argparse.Namespace) -> TableSelection:
    """Return the rows of a table that pass the filter options.

    Args:
        run: The run to read.
        table_name: One of its tables.
        arguments: The parsed ``item``, ``antecedent``, ``consequent``, ``segment`` and ``min``.
    """
    items_by_label = {}
    if table_name == TREND_TABLE:  # It has no label column, so labels are looked up in the itemsets.
        items_by_label = {name: find_items_by_label(name, [run]) for name in arguments.item}
    filters = RowFilters(
        items=arguments.item,
        antecedent=arguments.antecedent,
        consequent=arguments.consequent,
        segment=arguments.segment,
        min_values=dict(arguments.min),
        items_by_label=items_by_label,
    )
    logger.debug("Reading the table %s of %s with %s", table_name, run.redacted_path, filters)
    if table_name == RECOMMENDATIONS_TABLE:
        return RecommendationSelection(run, table_name, filters)
    return TableSelection(run, table_name, filters)


def resolve_ranking_measure(selection: TableSelection, requested_measure: str | None) -> str:
    """Return ``requested_measure``, the value of ``--by``, or else the default for ``selection``.

    The default for recommendations is the empty string, which keeps their stored order.
    """
    if requested_measure:
        return requested_measure
    if selection.table_name == RECOMMENDATIONS_TABLE:
        return ""
    return get_default_measure(selection.schema.names)
