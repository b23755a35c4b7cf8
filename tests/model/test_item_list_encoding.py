"""``Vocabulary.encode_item_lists``, which encodes new baskets as the entries of a mined run."""

import numpy as np
import pyarrow as pa
import pytest

from armspark.model.vocabulary import Segments, Vocabulary


def build_segments(segment_count, **columns):
    counts = np.ones(segment_count, int)
    return Segments(pa.table(columns).schema, list(columns.values()), counts, counts)


@pytest.mark.parametrize(
    ("known_items", "basket_item_type", "basket", "expected_entries"),
    [
        ([7, 2**40], pa.int16(), [7, 8], [0, -1]),
        ([7, 8], pa.int64(), [8, 2**40 + 7], [1, -1]),
        ([7, 8], pa.string(), ["007", "7", "tea"], [-1, 0, -1]),
        (["007", "7", "tea"], pa.int32(), [7, 8], [1, -1]),
    ],
)
def test_encode_item_lists_other_item_type_matches_by_value(
    known_items, basket_item_type, basket, expected_entries
):
    segment_ids = np.zeros(len(known_items), int)
    item_ids = np.arange(len(known_items))
    counts = np.ones(len(known_items), int)
    vocabulary = Vocabulary.from_entries(
        build_segments(1), pa.array(known_items), segment_ids, item_ids, counts
    )

    baskets = vocabulary.encode_item_lists(pa.array([basket], pa.list_(basket_item_type)))

    assert baskets.entries.tolist() == expected_entries


def test_encode_item_lists_two_segment_columns_matches_both_including_null():
    segments = build_segments(3, country=pa.array(["fr", "fr", None]), store=pa.array([1, 2, 1]))
    segment_ids = np.array([0, 1, 2])
    item_ids = np.array([0, 1, 0])
    counts = np.ones(3, int)
    vocabulary = Vocabulary.from_entries(segments, pa.array(["a", "b"]), segment_ids, item_ids, counts)
    countries = pa.array([None, "fr", "fr", None, "de"])
    stores = pa.array(["1", "2", None, "2", "1"])

    baskets = vocabulary.encode_item_lists(pa.array([["a", "b", "z"]] * 5), [countries, stores])

    assert baskets.segment_ids.tolist() == [2, 1, -1, -1, -1]
    assert baskets.entries.tolist() == [2, -1, -1, -1, 1, -1] + [-1] * 9
