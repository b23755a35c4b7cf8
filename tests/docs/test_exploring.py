"""The demo, and the examples of docs/exploring.md and docs/tables.md on its output."""

import re
import shutil

import pyarrow.parquet as pq
import pytest

from tests.support.manual import REPOSITORY_ROOT, read_code_blocks, run_shell

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the directories that the demo uses."""
    directory = tmp_path_factory.mktemp("checkout")
    for name in ("conf", "scripts"):
        shutil.copytree(REPOSITORY_ROOT / name, directory / name)
    return directory


@pytest.fixture(scope="module", autouse=True)
def demo_output(checkout):
    """The stdout of the commands of scripts/demo, which are run in ``checkout`` without the installation."""
    script = (REPOSITORY_ROOT / "scripts" / "demo").read_text()
    commands = re.findall(r"^run_command (.*)", script, re.MULTILINE)
    return run_shell("\n".join(["mine_command=(armspark mine)", *commands]), checkout)


def test_demo_finds_planted_rules_and_writes_report(checkout, demo_output):
    assert re.search(r"gin +tonic water", demo_output)
    assert re.search(r"\bexcess_value\b.*:\n", demo_output)  # the heading of the summary's table
    assert ">spaghetti</td>" in (checkout / "demo" / "report.html").read_text()


def test_exploring_page_examples_succeed(checkout):
    commands = "".join(read_code_blocks("exploring.md", "sh"))

    output = run_shell(commands, checkout)

    assert re.search(r"\bcustomer\b.*\balpha\b", output)  # the heading of diff's test by customer
    assert len((checkout / "best.jsonl").read_text().splitlines()) == 100


def test_tables_page_example_reads_all_rules_and_page_lists_all_names(checkout, monkeypatch):
    monkeypatch.chdir(checkout / "demo")
    namespace = {}

    exec(read_code_blocks("tables.md", "python")[0], namespace)

    rules = namespace["rules"]
    manifest = namespace["pd"].read_json("out/latest/manifest.json", typ="series")
    assert len(rules) == manifest["rules"]
    page_text = (REPOSITORY_ROOT / "docs" / "tables.md").read_text()
    stored_names = [*manifest.index, *rules.columns, *pq.read_table("out/latest/itemsets").column_names]
    assert [name for name in stored_names if f"`{name}`" not in page_text] == []
