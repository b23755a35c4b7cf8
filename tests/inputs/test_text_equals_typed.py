"""Random SQL gives on a CSV file what it gives on the same rows in typed Parquet."""

from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from armspark.errors import NeedsSparkError

COLUMNS = {
    "qty": (pa.int32(), [0, 1, 2, 3, 9, 10, -7, 100]),
    "returned": (pa.int32(), [0, 1, 9, 10, 11]),
    "price": (pa.decimal128(7, 2), list(map(Decimal, ["0.10", "0.20", "0.30", "9.99", "-2.50", "1250.75"]))),
    "rate": (pa.decimal128(4, 3), list(map(Decimal, ["0.001", "0.100", "0.125", "1.000"]))),
    "id": (pa.int64(), [7, 2**53, 2**53 + 1, 202601300000000001, 202601300000000002]),
    "other_id": (pa.int64(), [7, 2**53, 2**53 + 1, 202601300000000002]),
}
# S is a small number, N any number, and B a condition. Two texts are equal only if they are spelt alike.
GRAMMAR = {
    "S": (
        "qty; returned; price; rate; 0; 3; 10; 0.3",
        "(S + S); (S - S); (S * rate); (qty * S); -(S); abs(S); coalesce(S, S); if(B, S, S); greatest(S, S); "
        "least(S, S, S); nullif(S, 0); case when B then S else S end; (qty % 3)",
    ),
    "N": (
        "id; other_id; 9007199254740993; S; S; S",
        "S; S; S; (id - S); (other_id + 1); coalesce(N, N); greatest(N, N)",
    ),
    "B": (
        "qty > returned; id >= other_id; price < qty",
        "N < N; N >= N; N > N; S <= S; (N - N) = 0; N = 10; N <=> 0.3; N != 9007199254740992; "
        "N between N and N; "
        "N in (0, 0.3, 9, 9007199254740993); (B and B); (B or B); not (B); N is null",
    ),
}
NUMBER_FORMATS = {
    "plain": (None, str),
    "thousands": (".", "{:,}".format),
    "decimal commas": (",", lambda number: f"{number:,}".translate(str.maketrans(",.", ".,"))),
}


def generate_expression(rng, kind, depth):
    leaves, forms = (each.split("; ") for each in GRAMMAR[kind])
    form = rng.choice(forms if depth > 0 else leaves)
    return "".join(
        generate_expression(rng, symbol, depth - 1) if symbol in GRAMMAR else symbol for symbol in form
    )


@pytest.mark.parametrize(("decimal", "format_number"), NUMBER_FORMATS.values(), ids=NUMBER_FORMATS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 5))])
def test_random_conditions_keep_the_same_rows(scan_input, write_file, decimal, format_number, seed):
    rng = Random(f"{seed}{decimal}")
    columns = {name: rng.choices([*values, None], k=200) for name, (_, values) in COLUMNS.items()}
    typed = {name: pa.array(values, COLUMNS[name][0]) for name, values in columns.items()}
    parquet = write_file("a.parquet", typed | {"order": list(map(str, range(200))), "sku": ["tea"] * 200})
    rows = (
        ";".join("" if n is None else format_number(n) for n in row)
        for row in zip(*columns.values(), strict=True)
    )
    csv = write_file(
        "a.csv",
        f"order;sku;{';'.join(columns)}\n" + "".join(f"{n};tea;{row}\n" for n, row in enumerate(rows)),
    )

    sizes = set()
    for _ in range(70):
        where = generate_expression(rng, "B", rng.randint(1, 3))
        try:
            expected = scan_input(path=parquet, where=where)
        except NeedsSparkError:  # for a decimal of over 38 digits
            continue
        actual = scan_input(path=csv, where=where, decimal=decimal)
        assert (actual.baskets, actual.notes) == (expected.baskets, expected.notes), where
        sizes.add(len(actual.baskets))
    assert len(sizes) > 25
