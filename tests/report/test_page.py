"""The report's HTML file. tests/browser covers its behaviour in a browser."""

import random
import re

from armspark.report import page
from tests.cli.output import parse_numbers
from tests.support.runs import write_run


def test_report_over_size_limit_omits_rules_and_products(run_command, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_PAGE_BYTES", 300_000)
    rng = random.Random(1)
    labels = {item: rng.randbytes(500).hex() for item in range(400)}
    write_run(tmp_path, [[item, item + 1] for item in range(0, 400, 2)] * 2, labels=labels)
    report_path = tmp_path / "report.html"

    run_command("report", tmp_path, "--to", report_path)

    assert 150_000 < report_path.stat().st_size <= 300_000
    (truncation_note,) = re.findall(r'id="cut">(.*?)</p>', report_path.read_text(), re.DOTALL)
    total_rule_count, page_rule_count, omitted_product_count = parse_numbers(truncation_note)
    assert page_rule_count < total_rule_count == 400
    assert omitted_product_count > 0
