import pyarrow as pa
import pytest

from armspark.arrow import mark_named_values
from armspark.errors import ErrorCode, InputError
from tests.inputs.helpers import extract_numbers
from tests.support.engines import on_spark
from tests.support.errors import raises_error

PRODUCTS = "SKU,brand,name,aisle\n1,Acme,Tea,drinks\n2,,Coffee,drinks\n3,Acme, ,\n4,,,bags\nX9,,Other,other\n"


@pytest.fixture
def catalogue(write_file, tmp_path):
    write_file("a.parquet", {"order": [1, 1, 2, 2, 3, 3], "sku": [1, 2, 3, 4, 5, None]})
    (tmp_path / "products.csv").write_text(PRODUCTS)
    return {"path": tmp_path / "products.csv", "item": "sku"}


def collect_labels(actual):
    return {row["item"]: row["label"] for row in actual.dataset.catalogue.labels.to_pylist()}


def test_labels_of_several_columns_are_joined_for_items_of_the_logs_type(scan_input, catalogue):
    actual = scan_input(catalogue=catalogue | {"label": ["brand", "name"]})
    assert collect_labels(actual) == {1: "Acme Tea", 2: "Coffee", 3: "Acme"}


def test_a_level_replaces_items_and_unmapped_ones_are_reported(scan_input, catalogue):
    actual = scan_input(catalogue=catalogue | {"level": "aisle", "label": "name"})
    assert actual.baskets == {1: {"drinks"}, 2: {"bags"}, 3: set()}
    assert collect_labels(actual)["drinks"] == "drinks"
    (note,) = actual.notes
    assert "aisle" in note
    assert extract_numbers(note) == ["2", "2", "3", "5"]  # 2 items on 2 lines: the items 3 and 5


def test_an_excluded_item_does_not_count_for_its_level(scan_input, catalogue):
    actual = scan_input(catalogue=catalogue | {"level": "aisle"}, exclude=["4", "3", "5"])
    assert (actual.baskets, actual.notes) == ({1: {"drinks"}, 2: set(), 3: set()}, [])


@on_spark
def test_a_catalogue_may_be_a_table_with_numbered_levels(scan_input, catalogue, spark):
    spark.sql("CREATE TEMP VIEW products AS VALUES ('1', 10, 'Hot'), ('2', 10, 'Hot') t(sku, aisle, name)")
    actual = scan_input(catalogue={"table": "products", "item": "sku", "level": "aisle", "label": "name"})
    assert (actual.baskets[1], actual.dataset.catalogue.item_type, collect_labels(actual)) == (
        {10},
        pa.int32(),
        {10: "Hot"},
    )


def test_a_blank_level_is_no_level(scan_input, catalogue):
    path = catalogue["path"].with_suffix(".json")
    path.write_text('{"sku": 1, "aisle": "drinks "}\n{"sku": 2, "aisle": ""}\n')
    assert scan_input(catalogue={"path": path, "item": "sku", "level": "aisle"}).baskets[1] == {"drinks"}


def test_an_item_with_two_levels_is_an_error(scan_input, catalogue):
    catalogue["path"].write_text(PRODUCTS + "1,,,drinks\n2,,,beans\n")
    with raises_error(ErrorCode.CATALOGUE_CONFLICT, InputError, column="aisle", value=2) as raised:
        scan_input(catalogue=catalogue | {"level": "aisle"})
    assert "beans, drinks" in raised.value.message


def test_a_catalogue_of_other_items_is_an_error(scan_input, catalogue):
    with raises_error(ErrorCode.CATALOGUE_MISMATCH, InputError, setting="catalogue.item", column="aisle"):
        scan_input(catalogue=catalogue | {"item": "name", "level": "aisle"})


def test_names_are_found_among_items_of_any_type():
    assert mark_named_values(["00123", "NO", "7"], pa.array(["7", "123", "NO"])).tolist() == [
        True,
        False,
        True,
    ]
    assert mark_named_values(
        ["00123", "NO", "99999999999"], pa.array([7, 123, None], pa.int32())
    ).tolist() == [
        False,
        True,
        False,
    ]
