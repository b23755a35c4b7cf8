"""The available memory limits the number of itemsets, whatever ``limits.max_itemsets`` is."""

from armspark import ErrorCode
from armspark.mining import limit
from tests.support.mining import write_config


def test_mine_itemsets_exceeding_memory_reports_memory_limit(run_command, tmp_path, monkeypatch):
    log_path = tmp_path / "log.csv"  # two baskets of the same 40 items
    log_path.write_text("order,sku\n" + "".join(f"{index % 2},{index // 2}\n" for index in range(80)))
    config = {
        "input": {"path": str(log_path), "basket": "order", "item": "sku"},
        "itemsets": {"min_count": 1},
        "rules": {"min_confidence": 0.5},
        "limits": {"max_itemsets": 10**11},
        "output": {"path": str(tmp_path / "out")},
    }
    monkeypatch.setattr(limit, "get_memory_limit", lambda: 1 << 28)

    result = run_command("mine", write_config(tmp_path, config), expected_status=3)

    assert result.error_code == ErrorCode.TOO_MANY_ITEMSETS
    assert "0.2 GiB" in result.err
    assert "limits.max_itemsets" not in result.err
