import pytest

from armspark.errors import ErrorCode, InputError
from tests.inputs.helpers import to_json_lines
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error

CLEAN = '{"order": 1, "sku": "tea"}\n{"sku": "milk", "order": 1, "x": 1}\n\n{"order": 2, "sku": "tea"}\n'
BASKETS = {1: {"tea", "milk"}, 2: {"tea"}}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("sku", "SKU"),
        "[" + ",".join(filter(None, CLEAN.splitlines())) + "]",
        CLEAN.replace('"x": 1', '"x": 1, "x": [2]'),
    ],
)
def test_json_as_programs_write_it(scan_input, write_file, text):
    write_file("a.json", text)
    assert scan_input().baskets == BASKETS


def test_a_partition_and_a_nested_item(scan_input, write_file):
    write_file(
        "store=1/a.jsonl.gz", CLEAN.replace('"tea"', '{"id": "tea"}').replace('"milk"', '{"id": "milk"}')
    )
    actual = scan_input(basket=["store", "order"], item="sku.id")
    assert actual.baskets == {(1, order): items for order, items in BASKETS.items()}


def test_arrays_may_be_empty_or_null(scan_input, write_file):
    write_file(
        "a.json", to_json_lines({"skus": [1, 2]}, {"skus": []}, {"skus": None}, {}, {"skus": [2, None]})
    )
    assert scan_input(layout="baskets", item="skus").baskets == {1: {1, 2}, 2: set(), 5: {2}}


def test_a_field_of_numbers_and_text_is_text(scan_input, write_file):
    write_file("1.json", to_json_lines({"order": 1, "sku": 85123}, {"order": 2**70, "sku": 7}))
    write_file("2.json", to_json_lines({"order": 1, "SKU": "85123A"}, {"order": 1, "SKU": "2026-01-30"}))
    assert scan_input().baskets == {"1": {"85123", "85123A", "2026-01-30"}, str(2**70): {"7"}}


def test_where_takes_a_field_that_some_days_lack_and_numbers_in_quotes(scan_input, write_file):
    write_file(
        "1.json",
        to_json_lines({"order": 1, "sku": "tea", "price": "0.5"}, {"order": 2, "sku": "a", "price": "0"}),
    )
    write_file("2.json", to_json_lines({"order": 3, "sku": "tea", "price": "2", "refund": True}))
    assert scan_input(where="price > 0 AND refund IS NULL").baskets == {1: {"tea"}}


@pytest.mark.parametrize(
    ("text", "code", "fields", "excerpt"),
    [
        (CLEAN * 20 + '{"order": 3, "sk', ErrorCode.INVALID_JSON, {"line": 81}, '{"order": 3, "sk'),
        (CLEAN * 20 + "null\n", ErrorCode.INVALID_JSON, {"line": 81}, "null"),
        (
            CLEAN * 20 + '{"order": "C3"}\n',
            ErrorCode.INCONSISTENT_COLUMN_TYPE,
            {"line": 81, "column": "order", "expected_type": "int64"},
            '"C3"',
        ),
        (
            '{"order": 3, "product": "tea"}\n',
            ErrorCode.COLUMN_NOT_FOUND,
            {"column": "sku", "available_columns": ["order", "product"]},
            "product",
        ),
        (
            CLEAN.replace("tea", "thé").encode("cp1252"),
            ErrorCode.INVALID_ENCODING,
            {"encoding": "utf-8"},
            "utf-8",
        ),
    ],
    ids=["truncated", "null", "another type", "no item", "bad bytes"],
)
def test_scan_invalid_json_file_names_file_and_cause(
    scan_input, write_file, monkeypatch, text, code, fields, excerpt
):
    monkeypatch.setattr("armspark.inputs.json_files.SAMPLED_CHARACTERS", 2)
    write_file("1.json", CLEAN)
    path = write_file("2.json", text)
    with raises_error(code, InputError, **fields) as raised:
        scan_input()
    assert str(path) in raised.value.fields.values()
    assert excerpt in raised.value.message


def test_a_one_hot_item_beyond_the_sample_is_not_lost_in_silence(scan_input, write_file, monkeypatch):
    write_file("a.json", to_json_lines(*[{"tea": True}] * 99, {"jam": 2}))
    assert scan_input(layout="one_hot").baskets[100] == {"jam"}
    monkeypatch.setattr("armspark.inputs.json_files.SAMPLED_CHARACTERS", 2)
    with raises_error(ErrorCode.INVALID_JSON, InputError, line=100, column="jam"):
        scan_input(layout="one_hot")


def test_a_cut_short_archive_is_named(scan_input, write_file):
    path = write_file("a.json.gz", to_json_lines(*({"order": n, "sku": "tea"} for n in range(20_000))))
    path.write_bytes(path.read_bytes()[:-100])
    with raises_error(ErrorCode.FILE_UNREADABLE, InputError, path=str(path)):
        scan_input()


@every_engine_in_ci
def test_a_large_file_is_shared_among_tasks_between_lines(scan_input, write_file, tune_engine):
    write_file("big.json", to_json_lines(*({"ORDER": n, "sku": "é" * (n % 9 + 1)} for n in range(2_000))))
    tune_engine(max_split_bytes=1_000, min_task_lines=10)

    actual = scan_input()

    assert actual.task_count == 2
    assert sorted((line["key_0"], len(line["item"])) for line in actual.lines) == [
        (n, n % 9 + 1) for n in range(2_000)
    ]
