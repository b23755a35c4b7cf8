"""The notes on input that would make a result misleading, and the labels of items."""

import re

import pyarrow as pa

from tests.support.engines import every_engine
from tests.support.mining import LINE_COLUMNS, build_frame, mine_frame, parse_baskets, to_lines, to_rows


def mine_lines(engine, lines, columns=LINE_COLUMNS, **settings):
    frame = build_frame(engine, lines, columns=columns)
    return mine_frame(engine, frame, min_count=2, min_confidence=1, **settings)


def extract_numbers(note):
    """Return the numbers and percentages in ``note``, as strings."""
    return re.findall(r"\d+(?:\.\d+)?%?", note)


def test_notes_regular_log_are_empty(engine):
    result = mine_lines(engine, to_lines(parse_baskets("ab x3, ac, c")))

    assert result.notes == []


def test_notes_report_keyless_rows_case_collisions_and_oversized_baskets(engine):
    oversized_basket = [f"rare {number}" for number in range(60)]
    baskets = [*parse_baskets("ab x30, Ab"), oversized_basket]
    keyless_lines = [(None, "a"), (None, "b"), (None, None)]

    result = mine_lines(engine, to_lines(baskets) + keyless_lines)

    keyless_note, collision_note, oversized_note = result.notes
    assert result.baskets == 32
    assert "basket" in keyless_note
    assert extract_numbers(keyless_note) == ["2"]
    assert re.findall(r"'(\w)'", collision_note) == ["A", "a"]
    # The baskets of over 50 items are 1 of 32, or 3.1%, and contain 98% of the pairs.
    assert extract_numbers(oversized_note)[:5] == ["50", "1", "32", "3.1%", "98%"]
    assert "input.max_basket_size: 50" in oversized_note


def test_notes_report_unmatched_exclusion_and_unicode_collision(engine):
    composed_item = "caf\u00e9"
    decomposed_item = "cafe\u0301"
    baskets = [[composed_item, "bag"], [decomposed_item, "bag"]] * 2

    result = mine_lines(engine, to_lines(baskets), exclude=["bag", "BAG"])

    exclusion_note, collision_note = result.notes
    assert "itemsets.exclude" in exclusion_note
    assert re.findall(r"'(\w+)'", exclusion_note) == ["BAG"]
    assert re.findall(r"'(caf.+?)'", collision_note) == [decomposed_item, composed_item]


def test_notes_mostly_single_item_baskets_name_key_column(engine):
    lines = to_lines(parse_baskets("a x30, b x9, ab"))

    result = mine_lines(engine, lines, {"receipt": pa.int64(), "item": pa.string()}, basket="receipt")

    (note,) = result.notes
    assert extract_numbers(note) == ["98%"]
    assert "receipt" in note


def test_notes_empty_result_suggest_support_from_mined_segments_only(engine):
    # In the skipped segment, the support of "a" is 1.
    rows = [("tiny", 1, "a"), ("big", 1, "a"), ("big", 2, "b")]
    frame = build_frame(engine, rows, partition_count=1, columns={"store": pa.string()} | LINE_COLUMNS)

    result = mine_frame(
        engine, frame, min_support=0.9, min_confidence=1, segment_by="store", min_segment_baskets=2
    )

    note = result.notes[-1]
    assert extract_numbers(note)[:3] == ["1", "2", "0.5"]  # the item's count, the basket count, their ratio
    assert "min_support: 0.5" in note


@every_engine
def test_label_several_values_selects_non_blank_mode(engine):
    labels = ["Tea", " ", " ", None, None, " Green tea", "Green tea"]
    lines = [(key, "t", label) for key, label in enumerate(labels)]
    lines += [(0, "x", None), (1, "x", "")]

    with mine_lines(engine, lines, LINE_COLUMNS | {"name": pa.string()}, label="name") as result:
        (pair,) = [row for row in to_rows(result.itemsets) if row["size"] > 1]

    assert pair["items"] == ["t", "x"]
    assert pair["item_labels"] == ["Green tea", None]
