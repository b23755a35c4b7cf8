"""The examples of docs/recommending.md and docs/from-mllib.md."""

import csv
import json
import shlex
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.recommend.brute_force import generate_baskets
from tests.recommend.outputs import parse_printed_table
from tests.support.manual import read_code_blocks

PAGE = "recommending.md"
BASKETS = generate_baskets(seed=5, basket_count=60)
JANUARY_BASKET_COUNT = 40  # the example mines January, and evaluates the other baskets, of February


def run_shell_example(run_command, block_index):
    """Run each line of one of the page's shell blocks in this process, and return the last result."""
    for line in read_code_blocks(PAGE, "sh")[block_index].splitlines():
        _program, *arguments = shlex.split(line, comments=True)
        result = run_command(*arguments)
    return result


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """The working directory, with the page's configuration and the files that it names."""
    with (tmp_path / "sales.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["receipt", "product", "day"])
        for receipt, basket in enumerate(BASKETS):
            day = "2026-01-15" if receipt < JANUARY_BASKET_COUNT else "2026-02-15"
            writer.writerows((receipt, item, day) for item in basket)
    (tmp_path / "carts.csv").write_text("cart,product\nc1,a\nc1,b\nc2,new\n")
    (tmp_path / "shop.yaml").write_text(read_code_blocks(PAGE, "yaml")[0])
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.usefixtures("example_directory")
def test_shop_example_three_jobs_write_recommendations_and_scores(run_command):
    evaluate_result = run_shell_example(run_command, block_index=0)

    cart_keys = pq.read_table("recs/latest/recommendations")["cart"].to_pylist()
    assert sorted(cart_keys) == ["c1"] * 3 + ["c2"] * 3
    summary = json.loads(Path("scores/latest/summary.json").read_text())
    february_baskets = BASKETS[JANUARY_BASKET_COUNT:]
    assert summary["trials"] == sum(len(basket) for basket in february_baskets if len(basket) > 1)
    _, (_, bestseller_row) = parse_printed_table(evaluate_result.out)
    assert bestseller_row.startswith(f"Best-sellers {summary['bestsellers']['hits']} ")


@pytest.mark.usefixtures("example_directory")
def test_item_list_example_exports_csv(run_command):
    run_shell_example(run_command, block_index=0)

    run_shell_example(run_command, block_index=1)

    assert Path("lists.csv").read_text("utf-8-sig").startswith('"given","item","rank"')


@pytest.mark.usefixtures("example_directory")
def test_serving_example_returns_three_rows(run_command):
    run_command("mine", "shop.yaml")
    namespace = {}

    exec(read_code_blocks(PAGE, "python")[0], namespace)

    assert namespace["row"]["rank"] == 3


def test_fp_growth_example_predicts_milk(spark):
    namespace = {"spark": spark}

    exec(read_code_blocks("from-mllib.md", "python")[0], namespace)

    predictions = namespace["model"].transform(namespace["baskets"])
    assert predictions.where("id = 3").first().prediction == ["milk"]
