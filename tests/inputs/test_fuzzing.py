"""Randomly edited files give the baskets of an independent reference parser, or an ``InputError``.

A ``predict_`` function returns the baskets of an edited text, ``INVALID`` if it must be rejected, or None if
its meaning is open. In that case the test checks only that reading does not crash.
"""

import ast
import csv
import io
import json
import random
import re
from collections import Counter, defaultdict
from decimal import Decimal
from functools import partial

import pytest

from armspark import ErrorCode, InputError
from tests.inputs.basket_samples import BASKET_FILES

INVALID = "invalid"
INSERTIONS = [*",;\"'\n\r []{}\\0-.:é²", "null", ""]
# The reader may ask for a setting, even if the reference parser understands the file.
AMBIGUITY_CODES = {
    ErrorCode.AMBIGUOUS_HEADER,
    ErrorCode.AMBIGUOUS_FIRST_COLUMN,
    ErrorCode.AMBIGUOUS_SEPARATOR,
}

CSV_FIELD = r'(?:"(?:[^"\r]|"")*"|[^",\r\n]*)'
RFC_4180_PATTERN = re.compile(rf"(?:{CSV_FIELD}(?:,{CSV_FIELD})*\n)*")
SAMPLE_ITEM_PATTERN = re.compile("fig|oat|rye")
# An item name without a separator, a quote or a bracket. The word null may mean that there is no item.
PLAIN_ITEM = r"( *(?!null\b)[\w.:-]+(?: +[\w.:-]+)* *)"


def edit_randomly(rng, text):
    """Make 1 to 4 edits. Each inserts a token, and may delete the 1 or 9 characters after it."""
    for _ in range(rng.randint(1, 4)):
        index = rng.randrange(len(text) + 1)
        insertion = rng.choice(INSERTIONS)
        deleted_length = rng.choice([0, 0, 1, 9])
        text = text[:index] + insertion + text[index + deleted_length :]
    return text


def predict_basket_file(original_text, text):
    """Return the baskets if the edits changed only the names of items, and so not the file's structure."""
    pattern = PLAIN_ITEM.join(map(re.escape, SAMPLE_ITEM_PATTERN.split(original_text)))
    match = re.fullmatch(pattern, text)
    if match is None:
        return None
    baskets = defaultdict(set)
    for group_number, item in enumerate(match.groups(), 1):
        line_index = text.count("\n", 0, match.start(group_number))
        baskets[line_index].add(item.strip())
    return list(baskets.values())


def predict_space_separated(text):
    token = r'"[0-9]+(?: [0-9]+)*"|[0-9]+'
    if not re.fullmatch(rf"(?:[ \t\n]*(?:{token})(?=[ \t\n]))+[ \t\n]*", text):
        return None
    return [
        {item.strip('"') for item in re.findall(token, line)} for line in text.split("\n") if line.strip()
    ]


def predict_csv(header, predict_rows, text):
    """Apply ``predict_rows`` to the trimmed rows, if ``text`` follows RFC 4180 and still has ``header``."""
    if not text.startswith(f"{header}\n") or not RFC_4180_PATTERN.fullmatch(text):
        return None
    names, *rows = ([cell.strip() for cell in row] for row in csv.reader(io.StringIO(text)))
    rows = [row for row in rows if any(row)]
    if any(len(row) > len(names) or len(row) == 1 for row in rows):
        return INVALID
    if not rows or any(len(row) < len(names) for row in rows):
        return None
    return predict_rows(rows)


def predict_order_rows(rows):
    """Group the rows of order, sku and q for which q * 2 > 1."""
    baskets = defaultdict(set)
    for order, sku, quantity in rows:
        if re.search(r"[é²\[\]{}\\]", quantity):
            return INVALID
        if not (re.fullmatch(r"[0-9]+", order) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", quantity) and sku):
            return None
        if Decimal(quantity) * 2 > 1:
            baskets[order].add(sku)
    return list(baskets.values())


def predict_attribute_rows(rows):
    return [
        {f"{name}={cell}" for name, cell in zip(("plan", "reply"), row, strict=True) if cell} for row in rows
    ]


def predict_list_rows(rows):
    """Parse the second cell of each row, if it is a Python list of plain strings or integers."""
    element = r"(?:'[\w .:-]*\w[\w .:-]*'|[1-9][0-9]*)"
    if not all(re.fullmatch(rf"\[{element}(, *{element})*\]", cell) for _, cell in rows):
        return None
    return [{str(item).strip() for item in ast.literal_eval(cell)} for _, cell in rows]


def predict_json_lines(text):
    if "\r" in text or text.lstrip().startswith("["):  # may be a line end, and an array of objects
        return None
    try:
        rows = [json.loads(line) for line in text.split("\n") if line.strip()]
    except json.JSONDecodeError:
        return INVALID
    baskets = defaultdict(set)
    for row in rows:
        if not isinstance(row, dict):
            return INVALID
        if type(row.get("order")) not in (int, float) or type(row.get("sku")) not in (int, str):
            return None
        baskets[row["order"]] |= {str(row["sku"]).strip()} - {""}
    return list(baskets.values())


BASKET_LAYOUT = {"layout": "baskets"}
# Each sample is a file name, its text, the settings, and the function that predicts the outcome.
LIST_SAMPLE = (
    "a.csv",
    "id,goods\n1,\"['a', 'b']\"\n2,[1]\n",
    {"layout": "baskets", "item": "goods"},
    partial(predict_csv, "id,goods", predict_list_rows),
)
ORDER_SAMPLE = (
    "a.csv",
    'order,sku,q\n1,"a ""b""",1\n2,"c\nd",2.5\n',
    {"where": "q * 2 > 1"},
    partial(predict_csv, "order,sku,q", predict_order_rows),
)
ATTRIBUTE_SAMPLE = (
    "a.csv",
    "plan,reply\ngold,yes\ntin,\n",
    {"layout": "attributes"},
    partial(predict_csv, "plan,reply", predict_attribute_rows),
)
SPACE_SEPARATED_SAMPLE = ("a.dat", '1 2  "3 4"\n\t5\n', BASKET_LAYOUT, predict_space_separated)
JSON_SAMPLE = (
    "a.json",
    '{"order": 1, "sku": "a", "p": {"q": [1]}}\n{"order": 2.0, "sku": 7}\n',
    {},
    predict_json_lines,
)
SAMPLES = [
    *(("a.csv", text, BASKET_LAYOUT, partial(predict_basket_file, text)) for text in BASKET_FILES.values()),
    *[LIST_SAMPLE] * 4,
    *[ORDER_SAMPLE] * 6,
    *[ATTRIBUTE_SAMPLE] * 3,
    *[SPACE_SEPARATED_SAMPLE, JSON_SAMPLE] * 5,
]


def sort_baskets(baskets):
    return sorted(sorted(map(str, items)) for items in baskets)


@pytest.mark.parametrize("seed", range(4))
def test_scan_randomly_edited_text_matches_reference_parser(scan_input, write_file, seed):
    rng = random.Random(seed)
    outcome_counts = Counter()

    for _ in range(150):
        name, original_text, settings, predict_outcome = rng.choice(SAMPLES)
        text = edit_randomly(rng, original_text)
        expected = predict_outcome(text)
        description = f"{settings} on {text!r}"
        try:
            actual = scan_input(path=write_file(name, text), **settings).baskets.values()
        except InputError as error:
            assert expected in (None, INVALID) or error.code in AMBIGUITY_CODES, description
            outcome_counts["rejected as predicted"] += expected == INVALID
        except Exception as error:
            pytest.fail(f"{error!r} for {description}")
        else:
            assert expected != INVALID, description
            if expected is not None:
                assert sort_baskets(actual) == sort_baskets(expected), description
                outcome_counts["read as predicted"] += 1

    # The reference parser must decide enough texts for the comparison to matter.
    assert outcome_counts["rejected as predicted"] >= 5
    assert outcome_counts["read as predicted"] >= 5
