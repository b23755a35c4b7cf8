"""Format measurements as table cells, and rows as Markdown."""

from scripts.benchmark.measurement import Measurement

Row = dict[str, str]  # Maps each column heading to the cell's text.


def format_seconds(seconds: float) -> str:
    if seconds >= 2:
        return f"{seconds:.1f} s"
    return f"{seconds:.2f} s"


def format_gigabytes(byte_count: int) -> str:
    return f"{byte_count / 1e9:.1f} GB"


def format_duration(measurement: Measurement) -> str:
    """Format the wall-clock time, as a lower bound if the command timed out."""
    if measurement.timed_out:
        return f"over {measurement.seconds:.0f} s"
    return format_seconds(measurement.seconds)


def format_duration_and_memory(measurement: Measurement) -> str:
    return f"{format_duration(measurement)}, {format_gigabytes(measurement.peak_bytes)}"


def format_time_ratio(numerator: Measurement, denominator: Measurement) -> str:
    """Format the ratio of two times, as a lower bound if ``numerator`` timed out."""
    ratio = numerator.seconds / denominator.seconds
    text = f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"
    if numerator.timed_out:
        return f"over {text}"
    return text


def format_markdown_table(rows: list[Row]) -> str:
    """Format rows as a Markdown table, with every column but the first aligned right.

    Rows can have different headings. The row with the most cells determines the column order, and a missing
    cell is left empty.
    """
    widest_row = max(rows, key=len)
    headings = list(widest_row)
    for row in rows:
        for heading in row:
            if heading not in headings:
                headings.append(heading)

    alignments = ["---"] + ["--:"] * (len(headings) - 1)
    lines = [headings, alignments]
    for row in rows:
        lines.append([row.get(heading, "") for heading in headings])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
