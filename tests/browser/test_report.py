"""The report's behaviour in each browser."""

import json
import random
import re
from collections import Counter
from itertools import pairwise

import pytest
from selenium.webdriver import Keys

import armspark
from tests.browser.page import DESKTOP_VIEWPORT, PHONE_VIEWPORT
from tests.cli.output import parse_numbers
from tests.support.mining import write_config
from tests.support.runs import TEXTBOOK_BASKETS, read_stored_rows, write_run

BAG_BASKETS = [[1, 2], [1, 2], [1, 2, 3], [1, 2, 3], [3, 4], [3, 4], [5], [5], [6]]
BAG_LABELS = {1: "Red Bag", 2: "Red Bag XL", 3: "Blue Bag", 4: "Blue Bag", 5: "Crème Jug", 6: "Rare Jug"}
BASKETS_BY_REGION = {
    "north": ["ab", "ab", "ab", "a", "cd", "cd"],
    "south": ["ab", "ab", "ef", "ef"],
    "west": ["ab", "ab"],
}


@pytest.fixture
def bag_run(tmp_path):
    return write_run(tmp_path, BAG_BASKETS, labels=BAG_LABELS)


def mine_log(directory, input_settings, **sections):
    """Mine with ``sections`` in place of the default ones, and return the run's path."""
    config = {
        "input": input_settings,
        "itemsets": {"min_count": 2},
        "rules": {"min_confidence": 0.5},
        "output": {"path": str(directory / "out")},
    }
    return armspark.run(None, write_config(directory, config | sections)).path


def get_items(rule):
    return rule["antecedent"] + rule["consequent"]


def get_sides(rule):
    """Return the antecedent and the consequent as tuples of strings, as the page has them."""
    return tuple(map(str, rule["antecedent"])), tuple(map(str, rule["consequent"]))


def select_rules_with_any_item(rules, items):
    return [rule for rule in rules if set(items) & set(get_items(rule))]


def download_sides(page):
    return [
        (tuple(json.loads(row["Baskets with: codes"])), tuple(json.loads(row["Also hold: codes"])))
        for row in page.download_csv_rows()
    ]


def test_search_by_name_or_code_counts_matching_rules(open_report, bag_run):
    rules = read_stored_rows(bag_run)
    expected_items_by_query = {
        "RED  bag": [1],
        "2": [2],
        "blue bag": [3, 4],
        "bag xl": [2],
        "re": [1, 2],
        "blue bags": [3, 4],
        "2, 4": [2, 4],
    }
    page = open_report(bag_run)

    for query, expected_items in expected_items_by_query.items():
        page.type_query(query)

        expected_count = len(select_rules_with_any_item(rules, expected_items))
        assert page.get_text("#count") == f"{expected_count} rules", query


def test_suggestion_click_selects_one_of_two_products_with_same_label(open_report, bag_run):
    page = open_report(bag_run)
    page.type_query("blue")
    assert page.get_texts("#suggestions bdi") == ["Blue Bag", "3", "Blue Bag", "4"]

    page.click_element("#suggestions li", 1)

    assert page.get_rule_rows() == [
        ["Blue Bag 4", "Blue Bag 3", "100%", "2.25", "2"],
        ["Blue Bag 3", "Blue Bag 4", "50%", "2.25", "2"],
    ]
    assert page.get_texts("#sentences li") == [
        "100% of baskets with Blue Bag 4 also hold Blue Bag 3. That is 2.25 times the usual rate. "
        "Seen in 2 baskets."
    ]


def test_download_two_selected_products_lists_their_rules_shortest_first(open_report, bag_run):
    page = open_report(bag_run)
    page.type_query("blue")
    page.click_element("#suggestions li", 1)
    page.type_query("red bag", Keys.ENTER)

    actual_sides = download_sides(page)

    expected_rules = select_rules_with_any_item(read_stored_rows(bag_run), [1, 4])
    assert sorted(actual_sides) == sorted(map(get_sides, expected_rules))
    rule_sizes = [len(antecedent + consequent) for antecedent, consequent in actual_sides]
    assert rule_sizes == sorted(rule_sizes)


def test_search_product_without_rules_shows_basket_count(open_report, bag_run):
    page = open_report(bag_run)

    page.type_query("creme")

    assert page.get_text("#products b") == "Crème Jug 5"
    assert parse_numbers(page.get_text("#products p")) == [2]
    assert "no rule" in page.get_text("#products p")
    assert page.get_texts("#nothing") == []


def test_search_unknown_product_shows_empty_result(open_report, bag_run):
    page = open_report(bag_run)

    page.type_query("zzz")

    assert "“zzz”" in page.get_text("#nothing")
    assert page.get_rule_rows() == []


def test_selection_updates_table_plot_and_graph_and_back_restores_it(open_report, bag_run):
    rule_count = len(read_stored_rows(bag_run))
    page = open_report(bag_run)
    assert len(page.find_elements("#plot circle")) == rule_count

    page.click_element("#network button", page.get_texts("#network button").index("Blue Bag 4"))
    assert len(page.get_rule_rows()) == 2
    assert len(page.find_elements("#plot circle")) == 2
    assert len(page.find_elements("#network button")) == 2

    page.click_element("#plot circle")
    assert page.get_texts("#rules .marked td")[:2] == ["Blue Bag 3", "Blue Bag 4"]
    assert re.match(r"50%\D+Blue Bag 3", page.get_text("#caption"))

    page.click_element("#rules td")
    assert re.match(r"100%\D+Blue Bag 4", page.get_text("#caption"))

    page.type_query("red")
    page.driver.back()
    page.wait_until(lambda: not page.find_elements(".product"))
    assert page.evaluate_on_elements("#search", "node.value") == [""]
    assert page.get_text("#count") == f"{rule_count} rules"


def test_column_heading_click_sorts_descending_then_ascending(open_report, tmp_path):
    run = write_run(tmp_path, TEXTBOOK_BASKETS)
    lifts = [rule["lift"] for rule in read_stored_rows(run)]
    page = open_report(run)

    for is_descending in (True, False):
        page.click_element("#rules th button", 1)
        page.click_element("#more")

        expected_cells = [f"{lift:#.3g}" for lift in sorted(lifts, reverse=is_descending)]
        assert [row[3] for row in page.get_rule_rows()] == expected_cells


def test_segmented_run_shows_one_segment_and_links_to_others(open_report, tmp_path):
    page = open_report(write_run(tmp_path, BASKETS_BY_REGION))

    (options,) = page.evaluate_on_elements("#segment", "[...node.options].map((option) => option.text)")
    assert options == ["north (6 baskets)", "south (4 baskets)", "west (2 baskets)"]
    assert {row[0] for row in page.get_rule_rows()} == set("abcd")

    page.type_query("e")
    assert page.get_texts("#products .action button") == ["south"]


def test_two_segment_filters_show_segments_side_by_side(open_report, tmp_path):
    run = write_run(tmp_path, BASKETS_BY_REGION)

    page = open_report(run, "--segment", "north", "--segment", "south")

    assert "10 baskets" in page.get_text("#covers")
    assert "region=north or south" in page.get_text("#filter")
    assert ["a", "b", "75%", "1.50", "3", "100%", "2.00", "2"] in page.get_rule_rows()
    assert ["e", "f", "too weak or rare for a rule", "100%", "2.00", "2"] in page.get_rule_rows()

    page.click_element("#rules th button", 4)  # the lift in the second segment
    assert [row[-2] for row in page.get_rule_rows()[:4]] == ["2.00"] * 4
    assert parse_numbers(page.get_text("#count")) == [6, 2]  # all rules, and those in both segments
    assert Counter(row["region"] for row in page.download_csv_rows()) == {"north": 4, "south": 4}


def test_filters_and_limit_are_described_with_omitted_rule_count(open_report, bag_run):
    confident_rules = [rule for rule in read_stored_rows(bag_run) if rule["confidence"] >= 0.6]
    rule_count = len(select_rules_with_any_item(confident_rules, [1]))

    page = open_report(bag_run, "--item", "red bag", "--min", "confidence=60%", "-n", 1, "--title", "<Bags>")
    page.type_query("1")

    assert page.get_text("h1") == "<Bags>"
    assert re.search(r"Red Bag \[1\].*“How often” at least 60\.0%", page.get_text("#filter"))
    assert parse_numbers(page.get_text("#cut"))[:2] == [rule_count, 1]
    assert "by how far" in page.get_text("#cut")  # the page's description of leverage
    assert parse_numbers(page.get_text("#products p"))[-2:] == [1, rule_count - 1]  # on the page, omitted


def test_run_with_values_customers_and_periods_shows_all_three(open_report, tmp_path):
    log_path = tmp_path / "shop" / "sales.csv"
    log_path.parent.mkdir()
    log_path.write_text(
        "order,day,customer,sku,price\n"
        "1,2011-01-05,ann,tea,2.5\n"
        "1,2011-01-05,ann,cake,2.5\n"
        "2,2011-01-06,bob,jam,2.5\n"
        "2,2011-01-06,bob,ham,2.5\n"
        "3,2011-03-01,ann,tea,2.5\n"
        "3,2011-03-01,ann,cake,2.5\n"
    )
    input_settings = {
        "path": str(log_path),
        "basket": "order",
        "item": "sku",
        "customer": "customer",
        "value": "price",
        "period": {"column": "day"},
    }

    page = open_report(mine_log(tmp_path, input_settings))
    page.type_query("tea")

    assert re.search(r"January 2011\D+March 2011\D+3 baskets", page.get_text("#covers"))
    assert page.get_text("#covers b") == "shop/sales.csv"
    assert re.search(r"\b2 baskets\D+1 customer\D+5\.00\D+2 rules", page.get_text("#products"))
    assert page.get_rule_rows()[0] == ["cake", "tea", "100%", "∞", "2", "1", "10.00", "10.00", ""]
    first_csv_row = page.download_csv_rows()[0]
    assert list(first_csv_row.values())[4:] == ["1", "inf", "2", "1", "10", "10", "1", "1"]

    page.click_element("#rules td")
    assert re.search(r"highest\D+month\D+1 Mar 2011\D+100%", page.get_text(".detail"))


def test_job_constraints_are_described_and_explain_product_without_rules(open_report, tmp_path):
    lines = ["order,store,sku"]
    for store, baskets in enumerate([BAG_BASKETS, [[1]]]):
        for basket_index, basket in enumerate(baskets):
            lines += [f"{store}-{basket_index},{store},{item}" for item in basket]
    log_path = tmp_path / "log.csv"
    log_path.write_text("\n".join(lines) + "\n")
    run = mine_log(
        tmp_path,
        {
            "path": str(log_path),
            "basket": "order",
            "item": "sku",
            "segment_by": "store",
            "min_segment_baskets": 2,
        },
        itemsets={"min_count": 2, "exclude": [5]},
        rules={"min_confidence": 0.5, "consequent": {"only": [2]}, "min": {"lift": 1.5}, "top": {"k": 1}},
    )

    page = open_report(run)
    page.type_query("4")

    assert "9 baskets" in page.get_text("#covers")
    omissions = page.get_text("#omissions")
    # The excluded item, the stores, the skipped stores, the consequent, the minimum lift and k.
    assert parse_numbers(omissions) == [5, 2, 1, 2, 1.5, 1]
    for constraint in ("store", "lead to nothing but 2", "lift at least 1.5", "best 1"):
        assert constraint in omissions
    assert "store 0 (9 baskets)" in page.get_text("#subject")
    assert "at the top" in page.get_text("#products")  # refers to #omissions, not to the product's sales


def test_markup_and_formulas_in_names_are_escaped_in_page_and_csv(open_report, tmp_path):
    items = ["</script><i>x</i>", '=1+1;@"A1"', "007", "{{ 1 }}"]

    page = open_report(write_run(tmp_path, {"-<i>north": [items[:2], items[2:]] * 2}))
    csv_rows = page.download_csv_rows()

    assert set(page.get_texts("#network button")) == set(items)
    assert {row[0] for row in page.get_rule_rows()} == set(items)
    assert page.find_elements("main i") == []
    expected_cells = {"</script><i>x</i>", "'=1+1;'@\"A1\"", "'007", "{{ 1 }}"}
    assert {row["Baskets with"] for row in csv_rows} == expected_cells
    assert {row["region"] for row in csv_rows} == {"region -<i>north"}


def test_print_includes_all_rules_and_columns(open_report, tmp_path):
    run = write_run(tmp_path, ["abcde"] * 2 + ["f"] * 5)

    printed_text = open_report(run).print_to_text()

    printed_rows = re.findall(r"100% ?3\.50 ?2", printed_text)
    assert len(printed_rows) == len(read_stored_rows(run)) == 180


def test_page_without_scripts_lists_top_rules_per_product(open_report, bag_run, report_path):
    page = open_report(bag_run)
    static_html = re.sub(r"<script.*?</script>|aria-busy", "", report_path.read_text(), flags=re.DOTALL)
    report_path.write_text(static_html)

    page.open_file(report_path)

    rule_count = len(select_rules_with_any_item(read_stored_rows(bag_run), [1]))
    assert page.get_texts("th[scope=rowgroup]")[1:3] == [
        "Blue Bag [4] 2 of 2 rules",
        f"Red Bag XL [2] 3 of {rule_count} rules",
    ]
    assert "Blue Bag [4] Blue Bag [3] 100.0% 2.25 2" in page.get_text("main")
    assert page.get_texts("#search") == []


def test_run_without_rules_shows_explanation_instead_of_table(open_report, tmp_path):
    page = open_report(write_run(tmp_path, ["ab", "cd"]))

    assert "often enough" in page.get_text("section")
    assert page.find_elements("table") == []


def test_run_over_rule_limit_keeps_best_pair_per_product(open_report, tmp_path, monkeypatch):
    monkeypatch.setattr("armspark.report.page.MAX_RULE_COUNT", 60)
    rng = random.Random(1)
    baskets = [rng.sample(range(12), 5) for _ in range(40)] + [[20, 21]] * 2
    run = write_run(tmp_path, baskets, min_confidence=0.3)
    rules = read_stored_rows(run)

    page = open_report(run)

    page_sides = set(download_sides(page))
    assert 30 < len(page_sides) <= 60 < len(rules) / 10
    for item in [*range(12), 20]:
        item_rules = select_rules_with_any_item(rules, [item])
        best_pair_leverage = max(rule["leverage"] for rule in item_rules if len(get_items(rule)) == 2)
        assert {get_sides(rule) for rule in item_rules if rule["leverage"] == best_pair_leverage} & page_sides

    page.type_query("3")
    total_count = len(select_rules_with_any_item(rules, [3]))
    page_count = sum("3" in antecedent + consequent for antecedent, consequent in page_sides)
    card_numbers = parse_numbers(page.get_text(".product"))
    assert card_numbers[-3:] == [total_count, page_count, total_count - page_count]


def test_online_retail_report_is_complete_and_fits_desktop_and_phone(
    open_report, report_path, tmp_path, public_data
):
    input_settings = {
        "path": str(public_data / "online-retail" / "by-day"),
        "basket": "InvoiceNo",
        "item": "StockCode",
        "label": "Description",
        "where": "Quantity > 0 AND InvoiceNo NOT LIKE 'C%'",
    }

    page = open_report(mine_log(tmp_path, input_settings, itemsets={"min_support": 0.005}))

    assert re.search(r"files\D+2010-12-01\D+2011-12-09\D+20,728 baskets", page.get_text("#covers"))
    assert page.get_text("#count") == "23,772 rules"
    assert not re.search("itemset|Unicode|input", page.get_text("main"))  # the page has no technical terms
    assert report_path.stat().st_size < 1_000_000
    for query, expected_text in (("oven glove", "137 rules"), ("85099B", "4,400 rules")):
        page.type_query(query)
        assert page.get_text("#count") == expected_text

    for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
        page.set_viewport(viewport)
        label_boxes = page.get_bounding_boxes("#network button")
        assert len(label_boxes) == 20
        assert all(upper["bottom"] <= lower["top"] + 0.5 for upper, lower in pairwise(label_boxes))
        overflows = page.evaluate_on_elements("#network button, td", "node.scrollWidth > node.clientWidth")
        assert set(overflows) == {False}
        assert max(box["right"] for box in page.get_bounding_boxes("main *")) <= viewport["width"]

    # The plot must not capture the mouse wheel.
    page.scroll_into_view("#plot")
    initial_offset = page.get_scroll_offset()
    page.scroll_mouse_wheel("#plot", 100)
    page.wait_until(lambda: page.get_scroll_offset() > initial_offset)
