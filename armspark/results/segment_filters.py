"""Parse the values of ``--segment``, and check them against the segments of a run."""

import difflib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import pyarrow as pa

from armspark.arrow import decode_batch
from armspark.errors import ConfigError, ErrorCode
from armspark.results.formatting import Row, format_segment_name
from armspark.results.value_matching import matches_any_text
from armspark.store.manifest import SegmentStatistics
from armspark.store.runs import Run
from armspark.store.tables import StoredTable

# For each filtered segment column, the values of which a row must have one, as the user typed them.
SegmentFilters: TypeAlias = Mapping[str, Sequence[str]]

_MAX_SUGGESTIONS = 5
_MAX_SUGGESTION_CANDIDATES = 10_000


class _Segment(NamedTuple):
    values: Row
    is_skipped: bool  # it has too few baskets, and was not mined


def parse_segment_filters(
    run: Run, segment_columns: Sequence[str], arguments: Sequence[str]
) -> dict[str, list[str]]:
    """Group the values of ``--segment`` by column.

    Args:
        run: The run, for error messages.
        segment_columns: The segment columns of its table.
        arguments: Each is ``COLUMN=VALUE``, with the column in any letter case. If there is only one
            segment column, ``VALUE`` is enough.

    Raises:
        ConfigError: If the run has no segments, or an argument does not say which column it is for.
    """
    if arguments and not segment_columns:
        raise ConfigError(
            ErrorCode.SEGMENT_NOT_FOUND,
            f"{run.path} has no segments: it was mined without input.segment_by.",
            path=run.path,
            segment=arguments[0],
        )
    segment_filters: dict[str, list[str]] = {}
    for argument in arguments:
        column, value = _parse_segment_argument(argument, segment_columns)
        values = segment_filters.setdefault(column, [])
        if value not in values:
            values.append(value)
    return segment_filters


def validate_segment_filters(run: Run, table: StoredTable, segment_filters: SegmentFilters) -> None:
    """Check that each value in ``segment_filters`` selects a mined segment of ``run``.

    ``table`` is scanned for the segments if the manifest does not list them.

    Raises:
        ConfigError: If a value, together with the filters on the other columns, selects none.
    """
    if not segment_filters:
        return
    segments = _list_segments(run, table, list(segment_filters))
    for column, values in segment_filters.items():
        for value in values:
            _require_mined_segment(run, segments, {**segment_filters, column: [value]})


def matches_segment_filters(segment_values: Row, segment_filters: SegmentFilters) -> bool:
    """Return True if ``segment_values`` has an accepted value in every column of ``segment_filters``."""
    return all(matches_any_text(segment_values[column], texts) for column, texts in segment_filters.items())


def format_segment_filters(segment_filters: SegmentFilters) -> str:
    """Format ``segment_filters``, as in ``store=S1 or S2, weekend=true``."""
    return format_segment_name({column: " or ".join(values) for column, values in segment_filters.items()})


def get_manifest_segments(run: Run) -> list[SegmentStatistics] | None:
    """Return the segments in the manifest of ``run``, or None if its job does not list them."""
    return cast(list[SegmentStatistics] | None, run.manifest.get("segments"))


def _parse_segment_argument(argument: str, segment_columns: Sequence[str]) -> tuple[str, str]:
    """Return the column and the value that ``argument`` names."""
    name, equals_sign, value = argument.partition("=")
    if equals_sign:
        for column in segment_columns:
            if column.lower() == name.lower():
                return column, value
    if len(segment_columns) > 1:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT,
            f"The segment {argument!r} does not name one of the columns {', '.join(segment_columns)}.",
            hint="Write it as COLUMN=VALUE.",
            segment=argument,
        )
    return segment_columns[0], argument  # the value itself may contain =


def _list_segments(run: Run, table: StoredTable, columns: list[str]) -> list[_Segment]:
    """Return the segments of the manifest or, if it lists none, the values of ``columns`` in ``table``."""
    manifest_segments = get_manifest_segments(run)
    if manifest_segments is not None:
        return [_Segment(segment["values"], segment["skipped"]) for segment in manifest_segments]
    segments: list[_Segment] = []
    for batch in table.iter_batches(columns):
        distinct_rows = pa.table(decode_batch(batch)).group_by(columns).aggregate([])
        segments.extend(_Segment(values, is_skipped=False) for values in distinct_rows.to_pylist())
    return segments


def _require_mined_segment(run: Run, segments: list[_Segment], segment_filters: SegmentFilters) -> None:
    name = format_segment_filters(segment_filters)
    matching_segments = [
        segment for segment in segments if matches_segment_filters(segment.values, segment_filters)
    ]
    if not matching_segments:
        candidates = {
            format_segment_name(segment.values) for segment in segments[:_MAX_SUGGESTION_CANDIDATES]
        }
        nearest_names = difflib.get_close_matches(name, candidates, n=_MAX_SUGGESTIONS, cutoff=0)
        raise ConfigError(
            ErrorCode.SEGMENT_NOT_FOUND,
            f"{run.path} has no segment {name}.",
            hint=f"Nearest: {'; '.join(nearest_names)}.",
            path=run.path,
            segment=name,
        )
    if all(segment.is_skipped for segment in matching_segments):
        raise ConfigError(
            ErrorCode.SEGMENT_NOT_FOUND,
            f"The segment {name} was not mined: it has too few baskets.",
            hint="Lower input.min_segment_baskets.",
            path=run.path,
            segment=name,
            setting="input.min_segment_baskets",
        )
