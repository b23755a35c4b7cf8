"""The output and the rule counts in docs/choosing-rules.md are what its commands and settings give."""

import re

import pytest

import armspark
from tests.support.manual import REPOSITORY_ROOT, run_shell

pytestmark = pytest.mark.slow

GUIDE = (REPOSITORY_ROOT / "docs/choosing-rules.md").read_text()


def test_guide_commands_print_documented_output(public_data, tmp_path, monkeypatch):
    (tmp_path / "online-retail").symlink_to(public_data / "online-retail/by-day")
    (tmp_path / "conf").symlink_to(REPOSITORY_ROOT / "conf")
    monkeypatch.setenv("COLUMNS", "130")
    examples = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)+)", GUIDE, re.MULTILINE)
    assert len(examples) == GUIDE.count("\n$ ") > 0

    for command, documented_output in examples:
        actual_output = run_shell(command, tmp_path)

        for line in documented_output.splitlines():
            assert line.strip(". ") in actual_output, command  # the guide abbreviates with "..."


def test_guide_cumulative_settings_give_documented_rule_counts(public_data, tmp_path):
    steps = re.findall(r"^\| `(.*)` \| ([\d,]+) \|", GUIDE, re.MULTILINE)
    overrides = [f"input.path={public_data / 'online-retail/by-day'}", f"output.path={tmp_path}"]
    assert steps

    for override, documented_count in steps:
        overrides.append(override)

        run = armspark.run(None, REPOSITORY_ROOT / "conf/choosing-rules-raw.yaml", overrides=overrides)

        assert f"{run.manifest['rules']:,}" == documented_count, override
