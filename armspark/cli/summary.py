"""The summary that the command prints when a job ends."""

import json
from collections.abc import Callable, Sequence

from armspark.cli.terminal import (
    build_recommendations_table,
    build_rules_table,
    build_substitutes_table,
    build_text_table,
    print_results,
)
from armspark.jobs.base import JobResult
from armspark.results.formatting import Row, describe_mining_scope, format_totals
from armspark.results.ranking import get_default_measure
from armspark.results.recommendations import RecommendationSelection
from armspark.results.selection import TableSelection
from armspark.store.manifest import (
    EvaluateManifest,
    MiningManifest,
    PreviousRunComparison,
    RecommendManifest,
    SubstitutesManifest,
)
from armspark.store.runs import MINING_JOB_NAME, Run
from armspark.store.schemas import (
    ITEMSETS_TABLE,
    RECOMMENDATIONS_TABLE,
    RULES_TABLE,
    SUBSTITUTES_TABLE,
    SUMMARY_FILE,
    TREND_TABLE,
)
from armspark.text import escape_unprintable, pluralize

SAMPLE_ROW_COUNT = 10

_NOT_LATEST_NOTE = "A run with a later date exists, so `latest` has not moved."
_BACKFILL_NOTE = "This is a backfill. A run with a later date stays the latest, also in the catalog tables."
_SUPERSEDED_NOTE = (
    "A later run of mine was published meanwhile, and stays the latest. Run rules again to use that one."
)
# The heading and the format of each score in summary.json.
_SCORE_COLUMNS = {
    "hits": ("Hits", ","),
    "hit_rate": ("Hit rate", ".2%"),
    "mrr": ("MRR", ".4f"),
    "coverage": ("Coverage", ".1%"),
    "items": ("Items", ","),
}


def print_summary(result: JobResult, elapsed_seconds: float) -> None:
    """Print a job's summary. A job without a printer of its own gets its notes and its run's path."""
    printer = _PRINTERS.get(result.run.job_name, _print_default_summary)
    printer(result, elapsed_seconds)


def _print_default_summary(result: JobResult, elapsed_seconds: float) -> None:
    run = result.run
    _print_notes(run, _NOT_LATEST_NOTE)
    _print_lines(f"{run.date}: wrote {run.redacted_path}, in {elapsed_seconds:.1f} s")


def _print_mining_summary(result: JobResult[MiningManifest], elapsed_seconds: float) -> None:
    run = result.run
    manifest = run.manifest
    _print_notes(run, _SUPERSEDED_NOTE if "itemsets_from" in manifest else _BACKFILL_NOTE)
    _print_lines(
        f"{run.date}: {format_totals(manifest)} {describe_mining_scope(manifest)}, in {elapsed_seconds:.1f} s"
    )
    if "previous" in manifest:
        _print_lines(_describe_comparison(manifest["previous"]))
    for table_name in (ITEMSETS_TABLE, RULES_TABLE, TREND_TABLE):
        if table_name in manifest:
            _print_lines(f"  {table_name + ':':<9} {run.redacted_path}/{table_name}")

    if result.top_rules is not None and result.top_rules.num_rows:
        measure = get_default_measure(result.top_rules.column_names)
        print_results(
            f"\nThe best rules by {measure}, one for each itemset:", build_rules_table(result.top_rules)
        )
    elif manifest["itemsets"] and run.has_only_itemsets:
        _print_lines("The configuration has no rules section. `armspark show` lists the itemsets.")
    elif manifest["itemsets"]:
        _print_lines(
            "No rule passed. Lower itemsets.min_support or rules.min_confidence, or loosen the rule filters."
        )


def _print_substitutes_summary(result: JobResult[SubstitutesManifest], elapsed_seconds: float) -> None:
    run = result.run
    _print_notes(run, _NOT_LATEST_NOTE)
    _print_lines(
        f"{run.date}: {format_totals(run.manifest)}, in {elapsed_seconds:.1f} s",
        f"  {run.redacted_path}/{SUBSTITUTES_TABLE}",
    )
    if not run.manifest["substitutes"]:
        _print_lines("No pair passed. Lower substitutes.min_expected or min_customers, or raise max_ratio.")
        return
    top_pairs = TableSelection(run, SUBSTITUTES_TABLE).select_top_rows(SAMPLE_ROW_COUNT, "ratio")
    print_results(
        "\nThe pairs that share a basket least often, for what their customers' habits predict:",
        build_substitutes_table(top_pairs),
    )


def _print_recommend_summary(result: JobResult[RecommendManifest], elapsed_seconds: float) -> None:
    run = result.run
    _print_lines(f"{format_totals(run.manifest)}.")
    if run.manifest["recommendations"]:
        selection = RecommendationSelection(run, RECOMMENDATIONS_TABLE)
        first_rows = selection.select_top_rows(SAMPLE_ROW_COUNT, "")
        print_results("", build_recommendations_table(selection, first_rows), "")
    _print_source_and_outputs(run, [RECOMMENDATIONS_TABLE])


def _print_evaluate_summary(result: JobResult[EvaluateManifest], elapsed_seconds: float) -> None:
    """Print the scores of the rules beside those of best-sellers, and how many rules still hold."""
    run = result.run
    summary = json.loads(run.file_system.read_bytes(run.table_path(SUMMARY_FILE)))
    _print_lines(_describe_trials(summary))
    _print_scores(summary)
    if summary["bestsellers"]:
        _print_lines(*_describe_gain(summary))
    rule_counts = summary["held"]
    _print_lines(
        _describe_item_coverage(summary["range"]),
        f"Of {pluralize(rule_counts['rules'], 'rule')}, {rule_counts['applicable']:,} apply to these "
        f"baskets, {rule_counts['confident']:,} reach min_confidence again and "
        f"{rule_counts['lift_above_1']:,} have a lift above 1.",
    )
    _print_source_and_outputs(run, [SUMMARY_FILE, RULES_TABLE])


_PRINTERS: dict[str, Callable[[JobResult, float], None]] = {
    MINING_JOB_NAME: _print_mining_summary,
    "substitutes": _print_substitutes_summary,
    "recommend": _print_recommend_summary,
    "evaluate": _print_evaluate_summary,
}


def _describe_comparison(previous: PreviousRunComparison) -> str:
    changes = []
    for name, change in previous["change"].items():
        previous_count = previous["counts"][name]
        if not change:
            changes.append(f"{name} unchanged")
        elif previous_count:
            changes.append(f"{name} {change:+,} ({change / previous_count:+.1%})")
        else:
            changes.append(f"{name} {change:+,}")
    heading = f"Against the run of {previous['date']}"
    if previous["changed_settings"]:
        heading += f", with other settings under {' and '.join(previous['changed_settings'])}"
    return f"{heading}: {', '.join(changes)}"


def _describe_trials(summary: Row) -> str:
    if summary["per"] == "item":
        method = (
            f"was shown its own list of {summary['k']}. A hit is a list with another item of that basket."
        )
    else:
        method = f"was hidden in turn, and sought in the top {summary['k']}."
    trials = pluralize(summary["trials"], "trial")
    return f"{trials}: each item of {pluralize(summary['baskets'], 'basket')} {method}"


def _print_scores(summary: Row) -> None:
    rules_label = f"Rules by {summary['by']}"
    if summary["fill"] == "bestsellers":
        rules_label += ", filled"
    scores_by_label = {rules_label: summary["rules"]}
    if summary["bestsellers"]:
        scores_by_label["Best-sellers"] = summary["bestsellers"]

    headings = ["", *(heading for heading, _ in _SCORE_COLUMNS.values())]
    rows = []
    for label, scores in scores_by_label.items():
        cells = [format(scores[key], number_format) for key, (_, number_format) in _SCORE_COLUMNS.items()]
        rows.append([label, *cells])
    print_results("", build_text_table(headings, rows, range(1, len(headings))), "")


def _describe_gain(summary: Row) -> list[str]:
    subject = "lists" if summary["per"] == "item" else "rules"
    lines = []
    if bestseller_hit_count := summary["bestsellers"]["hits"]:
        hit_ratio = summary["rules"]["hits"] / bestseller_hit_count
        lines.append(f"The {subject} have {hit_ratio:.2f} times the hits of best-sellers.")

    gain = summary["gain"]
    estimate = f"The gain in hit rate is {100 * gain['hit_rate']:+.2f} points"
    if gain["low"] is None:
        return [*lines, f"{estimate}. The baskets are too few to tell it from chance."]
    if gain["low"] > 0:
        verdict = "beat"
    elif gain["high"] < 0:
        verdict = "do worse than"
    else:
        verdict = "cannot be told from"
    interval = f"{100 * gain['low']:+.2f} to {100 * gain['high']:+.2f}"
    return [*lines, f"{estimate} (95% interval {interval}): the {subject} {verdict} best-sellers."]


def _describe_item_coverage(coverage: Row) -> str:
    source = "in the catalogue" if coverage["of"] == "catalogue" else "in these baskets"
    sentence = (
        f"Of {pluralize(coverage['items'], 'item')} {source}, {coverage['with_list']:,} "
        f"({coverage['share']:.1%}) have a list of their own"
    )
    if filled_count := coverage["with_list"] - coverage["with_rule"]:
        sentence += f", {filled_count:,} of them of best-sellers alone"
    return f"{sentence}."


def _print_source_and_outputs(
    run: Run[RecommendManifest] | Run[EvaluateManifest], output_names: Sequence[str]
) -> None:
    _print_notes(run, _NOT_LATEST_NOTE)
    _print_lines(f"Rules of {run.manifest['mined_run']}")
    _print_lines(*(f"Wrote {run.redacted_path}/{name}" for name in output_names))


def _print_notes(run: Run, not_latest_note: str) -> None:
    """Print the run's notes, followed by ``not_latest_note`` if another run is the latest."""
    notes = list(run.manifest["notes"])
    if not run.is_latest:
        notes.append(not_latest_note)
    _print_lines(*(f"Note: {note}" for note in notes))


def _print_lines(*lines: str) -> None:
    print_results(*map(escape_unprintable, lines))
