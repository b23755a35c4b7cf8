"""Aggregates of public data sets. The expected values were computed with pandas and pyfim."""

import pyarrow.compute as pc
import pytest

import armspark

ONLINE_RETAIL_SETTINGS = {
    "basket": "InvoiceNo",
    "item": "StockCode",
    "where": "Quantity > 0 AND InvoiceNo NOT LIKE 'C%'",
    "customer": "CustomerID",
    "value": {"expr": "Quantity * UnitPrice"},
    "period": {"column": "InvoiceDate", "by": "month"},
    "min_support": 0.01,
    "min_confidence": 0.5,
}


def find_rule(rules, antecedent, consequent):
    (rule,) = (
        row for row in rules.to_pylist() if (row["antecedent"], row["consequent"]) == (antecedent, consequent)
    )
    return rule


def test_mine_online_retail_aggregates_match_reference(public_data):
    columns = ["freq", "customers", "antecedent_customers", "antecedent_value", "consequent_value"]

    result = armspark.mine(public_data / "online-retail/by-day", **ONLINE_RETAIL_SETTINGS)

    bags_rule = find_rule(result.rules, ["22386"], ["85099B"])
    assert [bags_rule[name] for name in columns] == [825, 534, 719, 29_060.96, 36_034.66]
    assert round(bags_rule["adjusted_lift"], 4) == 4.6264
    cups_rule = find_rule(result.rules, ["22697", "22699"], ["22698"])
    assert [cups_rule[name] for name in columns] == [542, 391, 538, 28_657.16, 13_223.53]
    assert round(cups_rule["adjusted_lift"], 4) == 13.8786
    assert len(result.itemsets) == 1840
    assert pc.sum(result.itemsets["value"]).as_py() == pytest.approx(31_311_987.08, abs=0.005)
    monthly_counts = [row["freq"] for row in result.trend.to_pylist() if row["items"] == ["22386", "85099B"]]
    assert monthly_counts == [40, 46, 42, 75, 52, 85, 85, 84, 71, 81, 71, 79, 14]


def test_mine_online_retail_min_customers_matches_reference(public_data):
    result = armspark.mine(public_data / "online-retail/by-day", **ONLINE_RETAIL_SETTINGS, min_customers=250)

    assert len(result.itemsets) == 609


def test_mine_groceries_adjusted_lift_matches_reference(public_data):
    settings = {"layout": "baskets", "min_support": 0.01, "min_confidence": 0.1, "measures": "adjusted_lift"}

    rules = armspark.mine(public_data / "groceries/groceries.csv", **settings).rules

    assert round(find_rule(rules, ["yogurt"], ["whole milk"])["adjusted_lift"], 4) == 1.1385
    assert round(find_rule(rules, ["beef"], ["root vegetables"])["adjusted_lift"], 4) == 2.0056


@pytest.mark.parametrize(
    ("levels", "expected_itemset_count", "expected_rule_count"),
    [(["level2"], 2436, 1689), (["level2", "level1"], 10_325, 14_658)],
)
def test_mine_groceries_levels_match_reference(
    public_data, levels, expected_itemset_count, expected_rule_count
):
    catalogue = {"path": public_data / "groceries/hierarchy.csv", "item": "item", "levels": levels}
    settings = {"layout": "baskets", "min_support": 0.01, "min_confidence": 0.5, "max_consequent_length": 1}

    result = armspark.mine(public_data / "groceries/groceries.csv", **settings, catalogue=catalogue)

    assert len(result.itemsets) == expected_itemset_count
    assert len(result.rules) == expected_rule_count
