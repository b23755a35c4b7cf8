"""What Spark means by the notes that it leaves in Parquet and ORC files."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import UTC_TIMESTAMP, normalize_type

Notes = Mapping[bytes, bytes] | None

_VERSION = b"org.apache.spark.version"
_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15, in days since 1970
_JULIAN_MARCH_OF_YEAR_0 = -719_470
_MICROSECONDS_A_DAY = 86_400_000_000


def is_sparks(notes: Notes) -> bool:
    return _VERSION in (notes or {})


def has_old_calendar(notes: Notes) -> bool:
    """Tell whether a Parquet file's early dates are Julian, as Spark 2 wrote them and later ones can."""
    notes = notes or {}
    return b"org.apache.spark.legacyDateTime" in notes or notes.get(_VERSION, b"3").startswith(b"2.")


def gregorian(values: pa.Array) -> pa.Array:
    """Give each date before October 1582 the year, month and day that it has in the Julian calendar."""
    is_date = pa.types.is_date32(values.type)
    if not is_date and not (pa.types.is_timestamp(values.type) and values.type.unit == "us"):
        return values
    counts = values.view(pa.int32() if is_date else pa.int64())
    unit = 1 if is_date else _MICROSECONDS_A_DAY
    if (pc.min(counts).as_py() or 0) >= _FIRST_GREGORIAN_DAY * unit:
        return values
    days = counts.fill_null(0).to_numpy() // unit
    # The calendars part by a day at the end of February in each century's year, but for every fourth.
    centuries = (days - _JULIAN_MARCH_OF_YEAR_0) // 36_525
    shift = np.where(days < _FIRST_GREGORIAN_DAY, 2 - centuries + centuries // 4, 0) * unit
    return pc.add(counts, pa.array(shift, counts.type)).view(values.type)


def collations(notes: Notes) -> dict[str, str]:
    """Return the collation of each column of text, or of arrays of text, that has one."""
    schema = (notes or {}).get(b"org.apache.spark.sql.parquet.row.metadata", b"")
    fields = json.loads(schema)["fields"] if b"__COLLATIONS" in schema else []
    return {
        field["name"]: collation.partition(".")[2]
        for field in fields
        for place, collation in field["metadata"].get("__COLLATIONS", {}).items()
        if place in (field["name"], f"{field['name']}.element")
    }


def orc_type(field: pa.Field) -> pa.DataType:
    """Spark stores a timestamp without a zone as a number, and any other as a time of day."""
    if (field.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz":
        return pa.timestamp("us")
    return UTC_TIMESTAMP if pa.types.is_timestamp(field.type) else normalize_type(field.type)
