"""Every way of reading one log gives the same lines and notes, over many files, row groups and partitions."""

import csv
import datetime
import json
import random
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.orc
import pytest
from deltalake import write_deltalake

from armspark.engine.embedded import EmbeddedEngine
from tests.inputs.helpers import extract_numbers
from tests.support.engines import parametrize_engines

pytestmark = pytest.mark.slow

NOON = datetime.datetime(2026, 1, 30, 12, tzinfo=datetime.UTC)
SETTINGS = {
    "basket": ["store", "order"],
    "label": "name",
    "where": "price * 2 > 0.5 and store != 1",
    "basket_where": "price > 1",
    "window": {"column": "at", "days": 2},
    "date": "2026-01-30",
}


@pytest.fixture(scope="module")
def parts():
    """The rows of each file, by its store and city."""
    rng = random.Random(1)

    def generate_row():
        return {
            "order": rng.choice([None, *range(30)]),
            "product": {"id": rng.choice([None, *"abcdefgh"]), "size": rng.randint(1, 3)},
            "name": rng.choice([None, "", " Tea ", "Jam"]),
            "price": rng.choice([None, *(Decimal(n) / 100 for n in range(-5, 300, 20))]),
            "at": NOON + datetime.timedelta(hours=rng.randint(-70, 20)),
        }

    cities = ["München", "a/b c", "Leeds"]
    return [
        (n % 3, cities[n % 5 % 3], [generate_row() for _ in range(rng.choice([0, 20, 60]))])
        for n in range(15)
    ]


def build_table(rows, number=0):
    """Later files have wider types, and their columns and fields in another order."""
    fields = [("id", pa.string()), ("size", pa.int32())][:: -1 if number % 2 else 1]
    data_types = {
        "order": pa.int64() if number % 3 == 0 else pa.int32(),
        "product": pa.struct(fields),
        "name": pa.string(),
        "price": pa.decimal128(5 + number % 2, 2),
        "at": pa.timestamp("us", "UTC"),
    }
    return pa.Table.from_pylist(rows, pa.schema(list(data_types.items())[:: -1 if number % 4 == 1 else 1]))


def as_text(actual):
    return sorted(str(list(map(str, line.values()))) for line in actual.lines), actual.notes


@parametrize_engines("spark", "connect")
def test_every_reader_gives_the_same_lines(
    scan_input, scan_with_spark_reader, write_file, tune_engine, parts, session, spark, viewfs, tmp_path
):
    flat = []
    for number, (store, city, rows) in enumerate(parts):
        directory, table = f"store={store}/city={quote(city, safe='')}", build_table(rows, number)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        write_file(
            f"parquet/{directory}/{number}.parquet",
            columns,
            row_group_size=7,
            use_deprecated_int96_timestamps=number > 5,
        )
        pa.orc.write_table(table, write_file(f"orc/{directory}/{number}.orc", b""))
        write_file(
            f"json/{directory}/{number}.json.gz", "".join(json.dumps(row, default=str) + "\n" for row in rows)
        )
        cells = [[r["order"], r["product"]["id"], r["name"], r["price"], str(r["at"])] for r in rows]
        sheet = [["order", "product.id", "name", "price", "at"], *cells]
        write_file(f"xlsx/{directory}/{number}.xlsx", sheet)
        with write_file(f"csv/{directory}/{number}.csv", "").open("w", newline="") as file:
            csv.writer(file, delimiter=",;\t"[number % 3]).writerows(sheet)
        flat.append(
            build_table(rows)
            .append_column("store", pa.repeat(store, len(rows)))
            .append_column("city", pa.repeat(city, len(rows)))
        )
    all_rows = pa.concat_tables(flat)
    write_deltalake(tmp_path / "log/delta", all_rows, partition_by=["store", "city"])
    write_file("whole.parquet", dict(zip(all_rows.column_names, all_rows.columns, strict=True)))
    tune_engine(min_task_lines=10, max_split_bytes=500)
    settings, log = SETTINGS | {"item": "product.id", "segment_by": "city"}, tmp_path / "log"
    in_tasks = ("parquet", "json", "csv", "xlsx", "delta")

    scans = {
        f"{file_format}, embedded": scan_input(engine=EmbeddedEngine(), path=log / file_format, **settings)
        for file_format in in_tasks
    }
    # Spark 3.5 cannot open an ORC file whose timestamps have a zone.
    on_spark = (*in_tasks, "orc") if spark.version >= "4" else in_tasks
    scans |= {
        f"{file_format}, on Spark": scan_input(path=log / file_format, **settings) for file_format in on_spark
    }
    if session is spark:
        scans |= {
            f"{file_format}, by Hadoop": scan_with_spark_reader(
                path=f"{viewfs}/log/{file_format}", **settings
            )
            for file_format in ("parquet", "csv", "xlsx")
        }
        scans |= {
            f"{file_format}, fetched": scan_input(path=f"{viewfs}/log/{file_format}", **settings)
            for file_format in ("parquet", "csv", "json")
        }
    scans["Spark's SQL"] = scan_input(
        path=log / "csv", **settings | {"where": f"{settings['where']} and hash(1) != 0"}
    )
    scans["a DataFrame"] = scan_input(session.read.parquet(str(log / "whole.parquet")), **settings)
    scans |= {
        type(frame).__module__: scan_input(frame, engine=EmbeddedEngine(), **settings)
        for frame in (all_rows, all_rows.to_pandas(integer_object_nulls=True))
    }

    expected = scans.pop("parquet, embedded")
    lines, notes = as_text(expected)
    assert len(lines) > 50
    assert "input.where" in notes[0]
    assert extract_numbers(notes[0]) == [str(expected.metrics.null_condition_row_count)]
    for name, actual in scans.items():
        assert as_text(actual) == (lines, notes), name
