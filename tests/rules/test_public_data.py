"""Public data, against pyfim's itemsets, mlxtend's and SciPy's measures, and published counts."""

from decimal import Decimal

import fim
import numpy as np
import pandas as pd
import pytest
from mlxtend.frequent_patterns import association_rules
from scipy import stats

import armspark
from tests.support.itemsets import build_itemsets, derive_rule_rows, index_by_sides
from tests.support.mining import write_config

MLXTEND_COLUMNS_BY_MEASURE = {
    "support": "support",
    "confidence": "confidence",
    "lift": "lift",
    "leverage": "leverage",
    "conviction": "conviction",
    "certainty": "certainty",
    "jaccard": "jaccard",
    "kulczynski": "kulczynski",
    "zhang": "zhangs_metric",
}


@pytest.fixture(scope="module")
def groceries_segment(public_data):
    """The counts of the itemsets at a support of 0.001, and the basket count."""
    lines = (public_data / "groceries/groceries.csv").read_text().splitlines()
    baskets = [[item.strip() for item in line.split(",")] for line in lines]
    itemsets = fim.eclat(baskets, supp=-10)  # pyfim reads a negative support as a count
    return {tuple(sorted(items)): count for items, count in itemsets}, len(baskets)


def compute_scipy_measures(rule_row):
    joint_count = rule_row["freq"]
    antecedent_count = rule_row["antecedent_freq"]
    consequent_only_count = rule_row["consequent_freq"] - joint_count
    no_antecedent_count = rule_row["baskets"] - antecedent_count
    contingency_table = [
        [joint_count, antecedent_count - joint_count],
        [consequent_only_count, no_antecedent_count - consequent_only_count],
    ]
    has_antecedent = np.repeat([1, 1, 0, 0], np.ravel(contingency_table))
    has_consequent = np.repeat([1, 0, 1, 0], np.ravel(contingency_table))

    fisher_result = stats.fisher_exact(contingency_table, alternative="greater")
    risk_result = stats.contingency.relative_risk(
        joint_count, antecedent_count, consequent_only_count, no_antecedent_count
    )
    return {
        "fisher_p": fisher_result.pvalue,
        "chi_squared": stats.chi2_contingency(contingency_table, correction=False).statistic,
        "odds_ratio": fisher_result.statistic,
        "relative_risk": risk_result.relative_risk,
        "phi": stats.pearsonr(has_antecedent, has_consequent).statistic,
    }


@pytest.mark.parametrize(
    ("min_confidence", "max_consequent_length", "expected_count"),
    [(0.5, 1, 5668), (0.5, None, 5829), (0.6, 1, 2918), (0.6, None, 2961)],
)
def test_rule_count_groceries_matches_published_count(
    groceries_segment, min_confidence, max_consequent_length, expected_count
):
    itemsets = build_itemsets(groceries_segment)

    rows = derive_rule_rows(
        itemsets, min_confidence=min_confidence, max_consequent_length=max_consequent_length
    )

    assert len(rows) == expected_count


@pytest.mark.parametrize(
    ("alpha", "expected_count"),
    [
        pytest.param(0.01, 5594, id="unadjusted"),
        # The Bonferroni correction of arules divides by the number of confident rules.
        pytest.param(Decimal("0.01") / 5668, 1815, id="bonferroni"),
    ],
)
def test_significance_groceries_matches_arules(groceries_segment, alpha, expected_count):
    itemsets = build_itemsets(groceries_segment)
    significance = {"alpha": alpha, "adjust": "none"}

    rows = derive_rule_rows(itemsets, min_confidence=0.5, max_consequent_length=1, significance=significance)

    assert len(rows) == expected_count


def test_measures_groceries_match_mlxtend(groceries_segment):
    counts, basket_count = groceries_segment
    supports = pd.DataFrame(
        {"itemsets": map(frozenset, counts), "support": np.array(list(counts.values())) / basket_count}
    )
    expected = association_rules(supports, num_itemsets=basket_count, min_threshold=0.3001)
    expected_sides = [
        (tuple(sorted(rule.antecedents)), tuple(sorted(rule.consequents))) for rule in expected.itertuples()
    ]

    rows = derive_rule_rows(
        build_itemsets(groceries_segment), min_confidence=0.3001, measures=list(MLXTEND_COLUMNS_BY_MEASURE)
    )

    rows_by_sides = index_by_sides(rows)
    assert rows_by_sides.keys() == set(expected_sides)
    for measure, mlxtend_column in MLXTEND_COLUMNS_BY_MEASURE.items():
        actual_values = [rows_by_sides[sides][measure] for sides in expected_sides]
        np.testing.assert_allclose(actual_values, expected[mlxtend_column], rtol=1e-9, err_msg=measure)


def test_measures_groceries_match_scipy(groceries_segment):
    measures = ["fisher_p", "chi_squared", "odds_ratio", "relative_risk", "phi"]

    rows = derive_rule_rows(build_itemsets(groceries_segment), min_confidence=0, measures=measures)

    assert rows
    for row in rows[::400]:
        actual = {measure: row[measure] for measure in measures}
        assert actual == pytest.approx(compute_scipy_measures(row), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("relative_path", "min_count", "keep", "expected_count"),
    [
        ("groceries/groceries.csv", 10, "maximal", 7794),
        ("groceries/groceries.csv", 10, "closed", 13464),
        ("fimi/chess.dat.gz", 2557, "closed", 5083),
        ("fimi/retail.dat.gz", 89, "closed", 7572),
        ("fimi/mushroom.dat.gz", 1625, "closed", 1197),
        ("fimi/connect.dat.gz", 60802, "closed", 3486),
    ],
)
def test_run_condensed_itemsets_matches_published_count(
    public_data, tmp_path, relative_path, min_count, keep, expected_count
):
    config = {
        "input": {"path": str(public_data / relative_path), "layout": "baskets"},
        "itemsets": {"min_count": min_count, "keep": keep},
        "rules": {"min_confidence": 1, "max_consequent_length": 1},
        "output": {"path": str(tmp_path / "out")},
    }

    run = armspark.run(None, write_config(tmp_path, config))

    assert run.manifest["itemsets"] == expected_count


@pytest.mark.parametrize(
    ("country", "min_support", "expected_counts"),
    [
        ("France", 0.07, {"baskets": 392, "itemsets": 51, "rules": 26}),
        ("Germany", 0.05, {"baskets": 457, "itemsets": 59, "rules": 18}),
    ],
)
def test_run_online_retail_matches_mlxtend_tutorial(
    public_data, tmp_path, country, min_support, expected_counts
):
    config = {
        "input": {
            "path": str(public_data / "online-retail/by-day"),
            "basket": "InvoiceNo",
            "item": "Description",
            "where": f"Country = '{country}' and InvoiceNo not like 'C%'",
        },
        "itemsets": {"min_support": min_support, "exclude": ["POSTAGE"]},
        "rules": {"min_confidence": 0, "min": {"lift": 1}},
        "output": {"path": str(tmp_path / "out")},
    }

    run = armspark.run(None, write_config(tmp_path, config))

    assert {key: run.manifest[key] for key in expected_counts} == expected_counts
