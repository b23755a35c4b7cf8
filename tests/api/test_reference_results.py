"""Unmodified public data sets, compared with published counts and those of pyfim and arules.

The reference counts of filtered rules are tested in tests/rules/.
"""

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import armspark
from tests.support.engines import parametrize_engines
from tests.support.mining import write_config

BASKETS_INPUT = {"layout": "baskets"}
ONE_HOT_INPUT = {"layout": "one_hot"}
RETAIL_INPUT = {
    "basket": "InvoiceNo",
    "item": "StockCode",
    "where": "Quantity > 0 AND InvoiceNo NOT LIKE 'C%'",
}
BAKERY_INPUT = {"basket": "Transaction", "item": "Item", "where": "Item != 'NONE'"}
MEMBER_INPUT = {"basket": ["Member_number", "Date"], "item": "itemDescription"}


@pytest.fixture
def write_dataset_config(public_data, tmp_path):
    """A function that writes the configuration for a public data set, and returns the file's path."""

    def write_sections(path, input_settings, *, itemsets, rules):
        config = {
            "input": {"path": str(public_data / path), **input_settings},
            "itemsets": itemsets,
            "rules": rules,
            "output": {"path": str(tmp_path / "out")},
        }
        return write_config(tmp_path, config)

    return write_sections


def read_sorted_rows(run, table_name):
    return sorted(map(str, pq.read_table(run.table_path(table_name)).to_pylist()))


@pytest.mark.parametrize(
    ("path", "input_settings", "min_support", "min_confidence", "expected_counts"),
    [
        # The counts are: baskets, min_count, itemsets, rules, and rules with one item in the consequent.
        ("groceries/groceries.csv", BASKETS_INPUT, 0.001, 0.5, (9835, 10, 13492, 5829, 5668)),
        ("groceries/groceries.csv", BASKETS_INPUT, 0.001, 0.6, (9835, 10, 13492, 2961, 2918)),
        ("groceries/groceries.csv", BASKETS_INPUT, 0.006, 0.25, (9835, 60, 747, 467, 463)),
        ("online-retail/by-day", RETAIL_INPUT, 0.01, 0.5, (20728, 208, 1840, 825, 775)),
        ("online-retail/by-day", RETAIL_INPUT, 0.005, 0.5, (20728, 104, 16352, 23772, 17958)),
        ("as-saved/BreadBasket_DMS.csv", BAKERY_INPUT, 0.01, 0.5, (9465, 95, 61, 11, 11)),
        ("as-saved/Groceries_dataset.csv", MEMBER_INPUT, 0.001, 0.1, (14963, 15, 750, 131, 131)),
        ("as-saved/Market_Basket_Optimisation.csv", BASKETS_INPUT, 0.003, 0.2, (7501, 23, 1443, 1364, 1347)),
        ("as-saved/store_data.csv", BASKETS_INPUT, 0.003, 0.2, (7501, 23, 1443, 1364, 1347)),
        ("as-saved/basket_analysis.csv", ONE_HOT_INPUT, 0.1, 0.5, (999, 100, 169, 97, 97)),
    ],
)
def test_run_public_data_matches_reference_counts(
    write_dataset_config, path, input_settings, min_support, min_confidence, expected_counts
):
    config_path = write_dataset_config(
        path, input_settings, itemsets={"min_support": min_support}, rules={"min_confidence": min_confidence}
    )

    run = armspark.run(None, config_path)

    rules = pq.read_table(run.table_path("rules"))
    consequent_sizes = pc.list_value_length(rules["consequent"]).to_pylist()
    manifest_counts = [run.manifest[key] for key in ("baskets", "min_count", "itemsets")]
    assert (*manifest_counts, rules.num_rows, consequent_sizes.count(1)) == expected_counts


@pytest.mark.parametrize(
    ("name", "min_count", "basket_count", "itemset_count"),
    [
        ("retail", 1000, 88162, 135),
        ("chess", 2500, 3196, 11493),
        ("T10I4D100K", 1000, 100000, 385),
        ("mushroom", 1625, 8124, 53583),
    ],
)
def test_run_fimi_data_matches_reference_counts(
    write_dataset_config, name, min_count, basket_count, itemset_count
):
    config_path = write_dataset_config(
        f"fimi/{name}.dat.gz",
        BASKETS_INPUT,
        itemsets={"min_count": min_count},
        rules={"min_confidence": 1, "max_consequent_length": 1},
    )

    run = armspark.run(None, config_path)

    assert run.manifest["baskets"] == basket_count
    assert run.manifest["itemsets"] == itemset_count


def test_run_adult_data_matches_arules_rule_count(write_dataset_config):
    config_path = write_dataset_config(
        "adult/adult.txt.gz",
        BASKETS_INPUT,
        itemsets={"min_support": 0.01, "max_length": 10},
        rules={"min_confidence": 0.6, "max_consequent_length": 1},
    )

    run = armspark.run(None, config_path)

    assert run.manifest["baskets"] == 48842
    assert run.manifest["rules"] == 276437
    # The published 276,443 includes the rules with an empty antecedent: the items in 60% of the baskets.
    common_items = pq.read_table(
        run.table_path("itemsets"), filters=[("size", "=", 1), ("support", ">=", 0.6)]
    )
    assert run.manifest["rules"] + len(common_items) == 276443


@parametrize_engines("spark", "connect", slow=["serverless"])
def test_run_online_retail_on_spark_equals_embedded_rows(write_dataset_config, engine, session):
    config_path = write_dataset_config(
        "online-retail/by-day",
        RETAIL_INPUT | {"label": "Description"},
        itemsets={"min_support": 0.005},
        rules={"min_confidence": 0.5},
    )

    spark_run = armspark.run(session, config_path)
    embedded_run = armspark.run(None, config_path)

    assert spark_run.manifest["engine"] == engine.name
    assert embedded_run.manifest["engine"] == "embedded"
    embedded_counts = [embedded_run.manifest[key] for key in ("baskets", "itemsets", "rules")]
    assert embedded_counts == [20_728, 16_352, 23_772]
    assert spark_run.manifest["baskets"] == embedded_run.manifest["baskets"]
    assert read_sorted_rows(spark_run, "itemsets") == read_sorted_rows(embedded_run, "itemsets")
    assert read_sorted_rows(spark_run, "rules") == read_sorted_rows(embedded_run, "rules")
