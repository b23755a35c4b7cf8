"""Parse the data out of what the commands print, so that tests do not depend on the sentences around it."""

import re
from dataclasses import dataclass

# A section of ``diff`` is identified by the runs that its heading names: first the one that has the rules.
_SECTION_NAMES_BY_RUNS = {("A", "B"): "only_in_a", ("B", "A"): "only_in_b", (): "moved"}


@dataclass(frozen=True)
class DiffSection:
    heading: str
    rule_count: int
    rows: list[list[str]]


@dataclass(frozen=True)
class DiffOutput:
    header: str
    common_rule_count: int
    only_in_a: DiffSection
    only_in_b: DiffSection
    moved: DiffSection


def find_line(output, text):
    """Return the only line of ``output`` that contains ``text``."""
    (line,) = (line for line in output.splitlines() if text in line)
    return line


def parse_numbers(text):
    """Return the numbers in ``text``: ``"1,200 of 3.5%"`` gives ``[1200, 3.5]``."""
    return [float(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)]


def parse_table_rows(output):
    """Return the cells of each row of the first table in ``output``, or no rows if there is no table."""
    _, _, after_headings = output.partition("─\n")
    body, _, _ = after_headings.partition("\n\n")
    return [re.split(r"\s{2,}", line.strip()) for line in body.splitlines()]


def parse_diff_output(output):
    header, *paragraphs = output.split("\n\n")
    (common_rule_count,) = parse_numbers(header.splitlines()[-1])
    sections = {}
    for paragraph in paragraphs:
        heading = paragraph.splitlines()[0]
        section_name = _SECTION_NAMES_BY_RUNS[tuple(re.findall(r"\b[AB]\b", heading))]
        rule_count = parse_numbers(heading.rpartition(":")[2])[0]
        sections[section_name] = DiffSection(heading, int(rule_count), parse_table_rows(paragraph))
    return DiffOutput(header, int(common_rule_count), **sections)
