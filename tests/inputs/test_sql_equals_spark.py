"""Random SQL of the common part gives on Arrow what Spark itself gives."""

import datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from armspark.arrow import UTC_TIMESTAMP, decode_dictionary
from armspark.engine.spark.frames import SparkFrame
from armspark.engine.spark.internals import to_spark_schema
from armspark.engine.spark.settings import apply_sql_settings
from armspark.errors import ErrorCode, InputError, NeedsSparkError
from armspark.inputs.names import ColumnResolver
from armspark.inputs.sql.parsing import Sql
from tests.support.engines import on_spark

pytestmark = pytest.mark.slow

ZONE = "America/New_York"
DAY, NOON = datetime.date(2026, 1, 30), datetime.datetime(2026, 1, 30, 12, tzinfo=datetime.UTC)
COLUMNS = {
    "word": (
        pa.string(),
        ["", " tea ", "Tea", "straße", "ΟΔΟΣ", "a,b,", "50%", "a_b\n", "10", "9", "日本語"],
    ),
    "price": (
        pa.string(),
        ["0.85", "-1.5", "10", "9", " 7 ", "+3", "1e1", "2.", ".5", "007", "1.005", "0", "1,250.5"],
    ),
    "odd": (
        pa.string(),
        ["NaN", "-inf", "1d", "0x10", "1,5", "y", "FALSE", "2026-1-3", "99999999999", "- 1"],
    ),
    "day_text": (pa.string(), ["2026-01-30", "2026-1-3 10:00", "2025-12-31T23:59", " 2026 ", "2024-02-29"]),
    "small": (pa.int8(), [0, 1, -3, 9]),
    "count": (pa.int32(), [0, 1, 2, -7, 10, 1000]),
    "id": (pa.int64(), [0, 9, -1, 2**31, 2**53 + 1]),
    "ratio": (pa.float64(), [0.0, -0.0, 0.1, 0.85, -2.5, 10.0, float("nan"), float("inf")]),
    "weight": (pa.float32(), [0.0, 0.1, 1.5]),
    "amount": (
        pa.decimal128(9, 2),
        list(map(Decimal, ["0.00", "0.10", "0.85", "-2.50", "10.00", "1234567.89"])),
    ),
    "paid": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [DAY, DAY - datetime.timedelta(30), datetime.date(1969, 12, 31)]),
    "at": (UTC_TIMESTAMP, [NOON, NOON - datetime.timedelta(hours=9), NOON - datetime.timedelta(days=21000)]),
}
# For each kind of value: its leaves, then its forms. A capital letter stands for a value of that kind.
GRAMMAR = {
    "N": (
        "small; count; id; ratio; weight; amount; price; 0; 2; -1; 10; 0.85; 1e1; 9007199254740993",
        "N + N; N - N; N * N; N / N; N % N; -(N); (N); abs(N); length(T); coalesce(N, N); nullif(N, N); "
        "if(B, N, N); cast(N as int); cast(N as double); try_cast(N as tinyint); cast(N as decimal(12, 1)); "
        "try_cast(T as double); try_cast(T as bigint); try_cast(T as decimal(5, 2)); year(D); "
        "month(D); day(D); "
        "quarter(D); dayofweek(D); case when B then N when B then N end; cast(B as int); greatest(N, N); "
        "price * N; N / price; price % N; least(N, N, N)",
    ),
    "T": (
        "word; word; price; odd; 'Tea'; '9'; ''; ','",
        "upper(T); lower(T); trim(T); ltrim(T); rtrim(T); substr(T, I); substring(T, I, I); left(T, I); "
        "right(T, I); concat(T, T); T || T; concat_ws('-', T, T, T); replace(T, ',', '.'); replace(T, 'a'); "
        "coalesce(T, T); nvl(T, 0); nullif(T, T); case T when T then T else T end; cast(count as string); "
        "cast(amount as string); cast(D as string); cast(B as string); greatest(T, T); "
        "cast(price - N as string); substring_index(T, ',', 1)",
    ),
    "D": (
        "day; date '2026-01-03'; cast(day_text as date); to_date(at)",
        "try_cast(T as date); coalesce(D, D); if(B, D, D); to_date('3/01/2026 9:05', 'd/MM/yyyy H:mm')",
    ),
    "B": (
        "paid; true; at >= '2026-01-30'; at < timestamp '2026-01-30 06:00:00'; day = day_text; word = null",
        "N C N; N C N; T C T; D C D; D C '2026-01-03'; (B) = (B); B and B; B or B; not (B); (B); N is null; "
        "T is not null; (B) is true; (B) is not false; N between N and N; T not between T and T; "
        "N in (1, 2, 10); N not in (0.85, null); N in (N, N); T in ('Tea', '9'); T like '%a%'; "
        "T not like '_e_'; "
        "T like 'a_b%'; T ilike 'TEA'; startswith(T, 'T'); endswith(T, 'e'); contains(T, ','); isnull(D); "
        "try_cast(T as boolean)",
    ),
    "I": ("0; 1; 2; 3; -1; -2; -9; 20", "1"),
    "C": ("=; !=; <; <=; >; >=; <=>", "<>"),
}


def generate_expression(rng, kind, depth):
    leaves, forms = (each.split("; ") for each in GRAMMAR[kind])
    if not depth or kind in "IC" or rng.random() < 0.15:
        return rng.choice(leaves)
    form = rng.choice(forms)
    parts = zip(f" {form}", form, f"{form[1:]} ", strict=False)
    return "".join(
        generate_expression(rng, symbol, depth - 1)
        if symbol in GRAMMAR and before != "'" and not after.isalpha() and not before.isalpha()
        else symbol
        for before, symbol, after in parts
    )


def generate_batch(rng):
    columns = {
        name: pa.array(rng.choices([*values, None], k=80), kind) for name, (kind, values) in COLUMNS.items()
    }
    return pa.record_batch(columns)


def evaluate_on_arrow(sql, batch):
    """Return the values from plain columns, once dictionary-encoded ones are seen to give the same."""
    compute, kind = sql.on_arrow(batch.schema, ZONE, "the log")
    encoded = pa.record_batch(
        [each.dictionary_encode() if each.type == pa.string() else each for each in batch.columns],
        batch.schema.names,
    )
    plain, other = (decode_dictionary(compute(each)) for each in (batch, encoded))
    assert plain.type == kind and to_comparable(plain) == to_comparable(other), sql.text
    return plain


def to_comparable(values):
    """As text, NaN equals itself. Spark does not keep the sign of zero, nor we its digits for a decimal."""
    return [repr(value + 0.0) if isinstance(value, float) else value for value in values.to_pylist()]


def evaluate_on_spark(frame, batch, expressions):
    values = {
        f"v{index}": sql.for_spark(frame, batch.schema, ZONE)[1] for index, sql in enumerate(expressions)
    }
    table = frame.select_columns(values).to_lazy_table()
    return pa.Table.from_batches(table.batches.collect(), table.schema).columns


@pytest.fixture
def to_spark_frame(engine, session):
    def build_spark_frame(batch):
        rows = [tuple(row.values()) for row in batch.to_pylist()]
        return SparkFrame.from_dataframe(
            engine, session.createDataFrame(rows, to_spark_schema(batch.schema)).coalesce(1), "the log"
        )

    with apply_sql_settings(session, {"spark.sql.session.timeZone": ZONE}):
        yield build_spark_frame


@on_spark
@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_give_sparks_values_types_and_failures(to_spark_frame, seed):
    rng = Random(seed)
    batch = generate_batch(rng)
    names, frame, arrow_results, failing = (
        ColumnResolver(batch.schema.names, "the log"),
        to_spark_frame(batch),
        {},
        [],
    )
    for _ in range(200):
        sql = Sql(generate_expression(rng, rng.choice("BBBNNTD"), rng.randint(1, 3)), "expr", names)
        try:
            arrow_results[sql] = evaluate_on_arrow(sql, batch)
        except NeedsSparkError:
            continue
        except InputError as error:
            assert error.code == ErrorCode.SQL_EVALUATION_FAILED, error
            failing.append(sql)

    assert len(arrow_results) > 130
    for (sql, values), expected in zip(
        arrow_results.items(), evaluate_on_spark(frame, batch, arrow_results), strict=True
    ):
        assert to_comparable(values) == to_comparable(expected), sql.text
        assert values.type == expected.type or pa.types.is_decimal(values.type), sql.text
    for sql in sorted(failing, key=lambda sql: len(sql.text))[:4]:
        with pytest.raises(Exception, match=r"armspark-sql-failure|CAST_|_BY_ZERO|OVERFLOW|OUT_OF_RANGE"):
            evaluate_on_spark(frame, batch, [sql])


@on_spark
def test_splitting_and_fields_give_sparks_values(to_spark_frame):
    batch = pa.record_batch(
        {"skus": ["a,b,", "", None, "a|b"], "p": [{"Id": 1}, None, {"Id": None}, {"Id": 4}]}
    )
    texts = ["split(skus, ',')", "split(skus, '[|]')", "p.id + 1", "`P`.`Id` as x"]
    expressions = [Sql(text, "expr", ColumnResolver(batch.schema.names, "the log")) for text in texts]

    expected = evaluate_on_spark(to_spark_frame(batch), batch, expressions)

    assert [to_comparable(evaluate_on_arrow(sql, batch)) for sql in expressions] == list(
        map(to_comparable, expected)
    )
