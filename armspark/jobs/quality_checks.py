"""Compare a run with earlier days and runs, so that one from damaged input does not replace a good one."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from statistics import median
from typing import Any

from armspark.config.redaction import remove_unset_settings
from armspark.config.sections import Config
from armspark.errors import CheckError, ErrorCode
from armspark.jobs.base import Job
from armspark.results.formatting import get_totals
from armspark.store.manifest import MiningManifest, PreviousRunComparison
from armspark.store.writer import RunWriter
from armspark.text import pluralize

_RESULT_SECTIONS = ("input", "catalogue", "itemsets", "rules")  # the sections that determine the tables
_MAX_WEEKEND_DAYS = 2
_DAYS_PER_WEEK = 7


@dataclass(frozen=True)
class _Baseline:
    """The row count that the last day is compared with, and a phrase that says where it comes from."""

    row_count: Fraction
    description: str


def check_last_day(
    job: Job[Config], writer: RunWriter, row_counts_by_day: Mapping[datetime.date, int]
) -> None:
    """Apply ``checks.last_day``: the last day of ``window.days`` must have a share of its usual rows.

    Raises:
        CheckError: If it has fewer, unless the job is forced.
    """
    window = job.config.input.window
    if not (window and window.days):
        return
    first_day, last_day = window.resolve_date_range(job.date)
    assert first_day and last_day

    # A load that overwrote the log leaves no days to compare with, but the previous run recorded them.
    known_counts = {**_read_previous_row_counts(job, writer), **row_counts_by_day}
    other_day_counts = {day: count for day, count in known_counts.items() if first_day <= day < last_day}
    if not other_day_counts:
        return
    row_count = row_counts_by_day.get(last_day, 0)
    baseline = _estimate_baseline(other_day_counts, first_day, last_day, last_day_has_rows=row_count > 0)
    min_share = Fraction(job.config.checks.last_day)
    if row_count < min_share * baseline.row_count:
        _fail_check(
            job,
            ErrorCode.LAST_DAY_CHECK_FAILED,
            f"The last day, {last_day:%A} {last_day}, has {pluralize(row_count, 'row')}, under the "
            f"{_format_percentage(min_share)} that checks.last_day requires: {baseline.description} is "
            f"{round(baseline.row_count):,}.",
            "Run again after the load or, if the day really had so few sales, add --force.",
            setting="checks.last_day",
            day=last_day,
            count=row_count,
            baseline=round(baseline.row_count),
        )


def compare_with_previous_run(job: Job[Config], writer: RunWriter, manifest: MiningManifest) -> None:
    """Set the key ``previous`` of ``manifest``, and apply ``checks.rules``.

    Raises:
        CheckError: If the run would replace one with the same settings and far more itemsets or rules,
            unless the job is forced.
    """
    previous_run, is_latest = writer.find_previous_run(manifest.get("mined"))
    counts = get_totals(manifest)
    if previous_run is None or not previous_run.manifest.keys() >= {"settings", *counts}:
        return
    previous_counts = get_totals(previous_run.manifest)
    changed_sections = find_changed_sections(
        previous_run.manifest["settings"], manifest["settings"], _RESULT_SECTIONS
    )
    manifest["previous"] = PreviousRunComparison(
        run=previous_run.name,
        date=previous_run.manifest["date"],
        counts=previous_counts,
        change={name: counts[name] - previous_counts[name] for name in counts},
        changed_settings=changed_sections,
    )
    if not is_latest:
        return

    if not changed_sections:
        comparable_tables = ["rules", "itemsets"]
    elif changed_sections == ["rules"] and "itemsets_from" in previous_run.manifest:
        # A run of `rules` that tried other thresholds still has the itemsets of the usual settings.
        comparable_tables = ["itemsets"]
    else:
        return
    min_share = Fraction(job.config.checks.rules)
    failed_tables = [name for name in comparable_tables if counts[name] < min_share * previous_counts[name]]
    if failed_tables:
        comparison = " and ".join(
            f"{pluralize(counts[name], name.removesuffix('s'))} against {previous_counts[name]:,}"
            for name in failed_tables
        )
        _fail_check(
            job,
            ErrorCode.RULES_CHECK_FAILED,
            f"The same settings give {comparison} in the latest run, {previous_run.name}. That is under the "
            f"{_format_percentage(min_share)} that checks.rules requires. Baskets: {counts['baskets']:,} "
            f"against {previous_counts['baskets']:,}.",
            "Check the log's load or, if the decrease is real, add --force.",
            setting="checks.rules",
            tables=failed_tables,
            counts=counts,
            previous_counts=previous_counts,
        )


def find_changed_sections(
    old_settings: Mapping[str, Any], new_settings: Mapping[str, Any], section_names: tuple[str, ...]
) -> list[str]:
    """Return those of ``section_names`` that differ between the ``settings`` of two manifests."""
    return [
        name
        for name in section_names
        if remove_unset_settings(old_settings.get(name)) != remove_unset_settings(new_settings.get(name))
    ]


def _read_previous_row_counts(job: Job[Config], writer: RunWriter) -> dict[datetime.date, int]:
    """Return each day's row count in the previous run, if that run had the same ``input`` section."""
    previous_run, _ = writer.find_previous_run()
    if previous_run is None:
        return {}
    previous_settings = previous_run.manifest.get("settings", {})
    if find_changed_sections(previous_settings, job.dump_effective_settings(), ("input",)):
        return {}
    row_counts = previous_run.manifest.get("rows_by_day", {})
    return {datetime.date.fromisoformat(day): count for day, count in row_counts.items()}


def _estimate_baseline(
    row_counts: Mapping[datetime.date, int],
    first_day: datetime.date,
    last_day: datetime.date,
    *,
    last_day_has_rows: bool,
) -> _Baseline:
    """Return the median of the same weekday in earlier weeks, or else the smallest of ``row_counts``.

    A day without rows counts as 0, for a closed shop. That does not hold before the start of a log that is
    shorter than the window, or after its last loaded day.
    """
    start_day = min(row_counts)
    if (start_day - first_day).days <= _MAX_WEEKEND_DAYS:
        start_day = first_day
    end_day = last_day if last_day_has_rows else max(row_counts)

    same_weekday_counts = []
    for days_before in range(_DAYS_PER_WEEK, (last_day - start_day).days + 1, _DAYS_PER_WEEK):
        day = last_day - datetime.timedelta(days_before)
        if day <= end_day:
            same_weekday_counts.append(Fraction(row_counts.get(day, 0)))
    if last_day_has_rows and same_weekday_counts and median(same_weekday_counts) == 0:
        # The shop is open this time, so the weeks in which it was closed are no baseline.
        same_weekday_counts = [count for count in same_weekday_counts if count > 0]

    if same_weekday_counts:
        return _Baseline(median(same_weekday_counts), f"the median of the window's other {last_day:%A}s")
    return _Baseline(Fraction(min(row_counts.values())), "the smallest of the window's other days")


def _fail_check(job: Job[Config], code: ErrorCode, message: str, hint: str, **fields: object) -> None:
    """Raise ``CheckError`` or, if the job is forced, add ``message`` to its notes."""
    if not job.force:
        raise CheckError(code, message, hint=f"Nothing was published or deleted. {hint}", **fields)
    job.notes.append(f"Published with --force. {message}")


def _format_percentage(share: Fraction) -> str:
    return f"{float(100 * share):g}%"
