"""Update the tables and the chart of docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

from scripts.benchmark.formatting import Row, format_markdown_table

SERIES_COLORS = {"armspark": "#d9480f", "Arrow + pyfim": "#4c78a8"}  # The keys are column headings.
BAR_SPACING = 0.4
BAR_HEIGHT = 0.37


def replace_table(page_path: Path, suite_name: str, rows: list[Row]) -> None:
    """Replace the table below the marker ``<!-- suite_name -->``. Without that marker, nothing changes."""
    marker = f"<!-- {suite_name} -->\n"
    marker_and_table = re.compile(re.escape(marker) + r"(\|.*\n)*")
    replacement = marker + format_markdown_table(rows)
    # A function is passed so that backslashes in the replacement are not interpreted.
    page_path.write_text(marker_and_table.sub(lambda _match: replacement, page_path.read_text()))


def draw_peers_chart(image_path: Path, rows: list[Row]) -> None:
    """Save a bar chart of the times in the rows of the ``peers`` suite."""
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    for series_index, (heading, color) in enumerate(SERIES_COLORS.items()):
        labels = [row[heading] for row in rows]
        seconds = [float(label.removesuffix(" s")) for label in labels]
        offset = BAR_SPACING * (series_index - 0.5)
        positions = [row_index + offset for row_index in range(len(rows))]
        bars = axes.barh(positions, seconds, BAR_HEIGHT, label=heading, color=color)
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [row["Input"] for row in rows])
    axes.set_xlabel("Seconds, whole process (less is better)")
    axes.margins(x=0.13)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(image_path, dpi=110)
