"""Read what the jobs write, and extract the data from what the command prints."""

import json
import re
from itertools import takewhile
from pathlib import Path

import pyarrow.parquet as pq


def read_summary(run):
    return json.loads(Path(run.path, "summary.json").read_text())


def read_recommendations(run):
    """Return the rows of the recommendations table as dictionaries, sorted by rank."""
    return pq.read_table(Path(run.path, "recommendations")).sort_by("rank").to_pylist()


def extract_integers(text):
    """Return the integers in ``text``, which may have thousands separators."""
    return [int(digits.replace(",", "")) for digits in re.findall(r"\d+(?:,\d{3})*", text)]


def parse_printed_table(output):
    """Return the heading line and the row lines of the first table in ``output``, with single spaces."""
    lines = [" ".join(line.split()) for line in output.splitlines()]
    separator_index = next(index for index, line in enumerate(lines) if line.startswith("─"))
    return lines[separator_index - 1], list(takewhile(bool, lines[separator_index + 1 :]))
