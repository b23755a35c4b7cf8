"""The examples of the README, docs/python.md and docs/performance.md, and the links between pages."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.manual import REPOSITORY_ROOT, read_code_blocks, run_shell

PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory, with links to the repository's conf/ and jobs/."""
    for name in ("conf", "jobs"):
        (tmp_path / name).symlink_to(REPOSITORY_ROOT / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_readme_examples_run_on_demo_log(working_directory, capsys):
    make_log = f"python {REPOSITORY_ROOT}/scripts/make_log.py logs --groceries --baskets 30000 --stores 4"
    run_shell(make_log, working_directory)
    (working_directory / "basket.yaml").write_text(read_code_blocks("../README.md", "yaml")[0])

    output = run_shell(read_code_blocks("../README.md", "sh")[1], working_directory)
    exec(read_code_blocks("../README.md", "python")[0], {})

    assert output.count("30,000 baskets, 2,054 itemsets") == 3
    assert (working_directory / "report.html").exists()
    assert "[minced beef]" in capsys.readouterr().out


def test_python_page_examples_match_their_comments(spark, working_directory):
    variables = {"spark": spark}

    exec("".join(read_code_blocks("python.md", "python")), variables)

    assert len(variables["strict"].rules) == 1
    assert len(variables["looser"].rules) == 2
    assert (variables["best"].antecedent, variables["best"].consequent) == (["milk"], ["bread"])
    assert variables["missing_setting"] == "input.item"
    assert variables["run"].manifest["rules"] == 8


@pytest.mark.slow
def test_benchmark_conf_option_times_job_beside_both_peers(working_directory):
    options = ["--quick", "--conf", "conf/textbook.yaml", "--work", "work"]

    output = subprocess.check_output(
        [sys.executable, "-m", "scripts.benchmark", *options],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)},
        text=True,
    )

    assert "Ahead of MLlib" in output
    assert "| textbook.yaml | 2 | 28 |" in output
    assert not (working_directory / "out").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_existing_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        if anchor:
            assert anchor in list_anchors(target_path)
