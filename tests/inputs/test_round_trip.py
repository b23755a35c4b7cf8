"""Baskets that ``csv.writer`` writes are read back unchanged.

With default settings the reader infers the structure. It may then raise an ``InputError`` that asks for a
setting, but must never return other baskets.
"""

import csv
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armspark import InputError
from tests.inputs.helpers import mark_misread

generated_files = given(
    baskets=st.lists(
        st.lists(st.text('ab ,;"é', max_size=4), min_size=2, max_size=4), min_size=1, max_size=12
    ),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)

# All but the first have items that resemble a header, row numbers, padding or lists.
CATALOGS = {
    "groceries": ["whole milk", "tea", "jam", "rolls/buns", "crème", "oat", "rye", "fig"],
    "small_numbers": [str(number) for number in range(8)],
    "long_numbers": [str(number) for number in range(85120, 85160)],
    "numbered_names": [f"item{number}" for number in range(1, 9)],
    "header_words": ["basket", "date", "card", "ribbon", "size", "goods", "tea", "jam"],
    "digits_and_words": ["7up", "1664", "V8", "A1", "cola", "chips", "nuts", "2%"],
    "null_tokens": ["NA", "None", "null", "EU", "US", "nan", "tea", "jam"],
    "punctuation": ["nuts, salted", "tea; green", '12" pan', "[A] tea", "(new)", "a|b", "fig", "oat"],
}
SEED_COUNT = 20
KNOWN_MISREADS = {
    ("header_words", 5): "the first basket, size;goods, is skipped as a header, and so is the first column",
    ("punctuation", 1): "a tab-separated file is split at the commas inside its item names",
}


def to_csv(baskets, separator=",", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(baskets)
    return text.getvalue()


def index_by_line_number(baskets):
    """Return each line's set of trimmed items. A line without any item is not a basket."""
    item_sets = [{item.strip() for item in items} - {""} for items in baskets]
    return {line_number: items for line_number, items in enumerate(item_sets, 1) if items}


def iter_catalog_cases():
    for catalog_name in CATALOGS:
        for seed in range(SEED_COUNT):
            reason = KNOWN_MISREADS.get((catalog_name, seed))
            yield pytest.param(catalog_name, seed, marks=[mark_misread(reason)] if reason else [])


def assert_baskets_or_input_error(scan_input, expected, layout="baskets"):
    try:
        actual = scan_input(layout=layout)
    except InputError:
        return
    assert actual.baskets == expected


@settings(max_examples=80)
@generated_files
def test_round_trip_explicit_settings_returns_same_baskets(
    scan_input, write_file, baskets, separator, quoting
):
    baskets = [["fig", "oat"], *baskets]
    write_file("a.csv", to_csv(baskets, separator, quoting))

    actual = scan_input(layout="baskets", separator=separator, header=False, skip_columns=0)

    assert actual.baskets == index_by_line_number(baskets)


@settings(max_examples=80)
@generated_files
def test_round_trip_default_settings_returns_same_baskets_or_raises(
    scan_input, write_file, baskets, separator, quoting
):
    baskets = [["fig", "oat"], *baskets]
    write_file("a.csv", to_csv(baskets, separator, quoting))

    assert_baskets_or_input_error(scan_input, index_by_line_number(baskets))


@pytest.mark.parametrize(("catalog_name", "seed"), list(iter_catalog_cases()))
def test_round_trip_catalog_items_returns_same_baskets_or_raises(scan_input, write_file, catalog_name, seed):
    rng = random.Random(f"{catalog_name} {seed}")
    basket_count = rng.choice([2, 3, 5, 12, 60])
    baskets = [rng.sample(CATALOGS[catalog_name], rng.randint(1, 4)) for _ in range(basket_count)]
    write_file("a.csv", to_csv(baskets, rng.choice(",;\t"), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])))

    assert_baskets_or_input_error(scan_input, index_by_line_number(baskets))


@mark_misread("a first basket that ends with a name such as basket is a header, and two columns are skipped")
def test_round_trip_first_basket_ends_with_header_word_returns_same_baskets_or_raises(scan_input, write_file):
    baskets = [["ribbon", "card", "basket"], *[["tea", "milk", "jam"]] * 60]
    write_file("a.csv", to_csv(baskets))

    assert_baskets_or_input_error(scan_input, index_by_line_number(baskets))


@mark_misread("an unknown @ line among SPMF's metadata, and each @ line after it, is read as a basket")
def test_round_trip_spmf_metadata_returns_same_baskets_or_raises(scan_input, write_file):
    baskets = [["1", "2"], ["1", "2", "3"], ["2"], ["3", "1"]]
    write_file("a.txt", '@CONVERTED_FROM_TEXT\n@FILETYPE="x"\n@ITEM=1=fig\n' + to_csv(baskets, " "))

    assert_baskets_or_input_error(scan_input, index_by_line_number(baskets))


@mark_misread("a row whose first cell ends with Total is skipped as a row of totals")
def test_round_trip_attribute_ends_with_total_returns_same_baskets_or_raises(scan_input, write_file):
    write_file("a.csv", to_csv([["brand", "size"], ["Colgate Total", "large"], ["Crest", "small"]]))

    expected = {1: {"brand=Colgate Total", "size=large"}, 2: {"brand=Crest", "size=small"}}
    assert_baskets_or_input_error(scan_input, expected, layout="attributes")


@mark_misread("the header is skipped as a title, and the first row names the columns")
def test_round_trip_attributes_with_trailing_separator_returns_same_baskets_or_raises(scan_input, write_file):
    write_file("a.csv", to_csv([["plan", "reply"], ["gold", "yes", ""], ["tin", "no", ""]]))

    expected = {1: {"plan=gold", "reply=yes"}, 2: {"plan=tin", "reply=no"}}
    assert_baskets_or_input_error(scan_input, expected, layout="attributes")
