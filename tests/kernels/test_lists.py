from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armspark.kernels.arrays import try_cast_to_int32
from armspark.kernels.lists import (
    deduplicate_codes,
    deduplicate_lists,
    hash_texts,
    regroup_codes,
    regroup_values,
    renumber_codes,
    sum_list_values,
)
from tests.kernels.flat_lists import flatten_lists

# Hashes wrap around on purpose, which NumPy reports when the compiler is off.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")

CODE_COUNT = 6
NULL_CODE = -1

code_lists = st.lists(st.lists(st.integers(NULL_CODE, CODE_COUNT - 1), max_size=8), max_size=10)


def split_lists(offsets, codes):
    return [codes[start:stop].tolist() for start, stop in pairwise(offsets)]


@given(code_lists)
def test_regroup_codes_concatenates_each_group_in_order(lists):
    group_count = 3
    group_of_list = np.array([len(codes) % group_count for codes in lists], np.int32)

    actual = split_lists(*regroup_codes(*flatten_lists(lists), group_of_list, group_count))

    expected = [
        [code for codes in lists if len(codes) % group_count == group for code in codes]
        for group in range(group_count)
    ]
    assert actual == expected


@given(code_lists)
def test_deduplicate_codes_removes_duplicates_and_nulls(lists):
    offsets, flat_codes = flatten_lists(lists)

    deduplicate_codes(offsets, flat_codes, np.full(CODE_COUNT, -1, np.int32))

    expected = [[code for code in dict.fromkeys(codes) if code != NULL_CODE] for codes in lists]
    assert split_lists(offsets, flat_codes) == expected


@given(code_lists)
def test_renumber_codes_new_codes_map_back_to_old_codes(lists):
    _, codes = flatten_lists(lists)
    old_codes = codes.tolist()
    new_code_of_old = np.full(CODE_COUNT, -1, np.int32)
    old_code_of_new = np.empty(CODE_COUNT, np.int32)

    distinct_count = renumber_codes(codes, new_code_of_old, old_code_of_new)

    assert [old_code_of_new[code] if code >= 0 else NULL_CODE for code in codes] == old_codes
    assert distinct_count == len(set(old_codes) - {NULL_CODE})
    assert set(new_code_of_old) == {-1}  # the scratch array is reset


@given(code_lists)
def test_sum_list_values_sums_each_list(lists):
    value_of_code = [10**code for code in range(CODE_COUNT + 1)]  # the last is that of NULL_CODE
    sums = np.empty(len(lists), np.uint64)

    sum_list_values(*flatten_lists(lists), np.array(value_of_code, np.uint64), sums)

    assert sums.tolist() == [sum(value_of_code[code] for code in codes) for codes in lists]


def test_hash_texts_matches_fnv_1a_test_vectors():
    offsets = np.array([0, 0, 1, 7])  # "", "a" and "foobar"
    text_bytes = np.frombuffer(bytearray(b"afoobar"), np.uint8)
    hashes = np.empty(3, np.uint64)

    hash_texts(offsets, text_bytes, hashes)

    assert hashes.tolist() == [0xCBF29CE484222325, 0xAF63DC4C8601EC8C, 0x85944171F73967E8]


@pytest.mark.parametrize("price", [3, 2**30, -(2**40)])
def test_deduplicate_lists_sums_duplicate_values_that_regroup_with_codes(price):
    offsets, codes = flatten_lists([[2, NULL_CODE, 0, 2, 2], [2, 1]])
    values = try_cast_to_int32(np.array([price, 9, 5, price, price, 7, 8]))

    offsets, codes, sums = deduplicate_lists(offsets, codes, values, code_count=3)
    swapped_sums = regroup_values(offsets, sums, group_of_list=np.array([1, 0], np.int32), group_count=2)

    assert offsets.tolist() == [0, 2, 4]
    assert codes.tolist() == [2, 0, 2, 1]
    assert swapped_sums.tolist() == [7, 8, 3 * price, 5]
