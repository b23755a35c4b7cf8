"""The examples of CONTRIBUTING.md: each extension is one new module and one registry entry."""

import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.manual import REPOSITORY_ROOT, read_code_blocks, run_shell

PAGE = "../CONTRIBUTING.md"
CONFIG = """
input: {path: log.csv, basket: order, item: sku}
itemsets: {min_count: 2}
rules: {min_confidence: 1}
output: {path: out}
"""


@pytest.fixture(scope="module")
def extended_checkout(tmp_path_factory):
    """A directory with a copy of the package, to which the page's modules and entries are added."""
    directory = tmp_path_factory.mktemp("extended")
    shutil.copytree(REPOSITORY_ROOT / "armspark", directory / "armspark")
    page_text = (REPOSITORY_ROOT / "docs" / PAGE).read_text()
    paths = re.findall(r"(?:such as|Register it in)\s+`(armspark/\S+\.py)`", page_text)
    for path, code in zip(paths, read_code_blocks(PAGE, "python"), strict=True):
        with (directory / path).open("a") as file:
            file.write(f"\n\n{code}")
    (directory / "log.csv").write_text("order,sku\n1,tea\n1,milk\n2,tea\n2,milk\n3,tea\n3,jam\n")
    (directory / "conf.yaml").write_text(CONFIG)
    run_shell("python -m armspark mine conf.yaml", directory)
    return directory


@pytest.mark.slow
def test_example_job_publishes_item_counts(extended_checkout):
    output = run_shell("python -m armspark item_counts conf.yaml", extended_checkout)

    rows = pq.read_table(extended_checkout / "out_item_counts/latest/itemsets").to_pylist()
    assert {row["items"][0]: row["freq"] for row in rows} == {"tea": 3, "milk": 2, "jam": 1}
    assert "out_item_counts/runs/" in output


def test_example_exporter_is_selected_by_extension(extended_checkout):
    run_shell("python -m armspark export out --to rules.arrows", extended_checkout)

    with pa.ipc.open_stream(extended_checkout / "rules.arrows") as reader:
        rules = reader.read_all().select(["antecedent", "consequent"]).to_pylist()
    assert rules == [{"antecedent": ["milk"], "consequent": ["tea"]}]


def test_example_publisher_names_latest_run(extended_checkout):
    latest_run = (extended_checkout / "out/latest").resolve()

    assert (extended_checkout / "out/latest.txt").read_text() == latest_run.name
