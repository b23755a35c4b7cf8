"""The selection of the top rows from a stream of batches."""

import math

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from armspark.results.list_columns import replace_list_values
from armspark.results.ranking import TopRowCollector, collect_top_rules
from tests.support.runs import compute_table_rows


def compute_all_rules(baskets):
    _, rules = compute_table_rows(baskets, min_count=1, min_confidence=0)
    return rules


def select_top_rules_by_sorting(rules, measure, limit, one_per_itemset):
    def get_sort_key(rule):
        score = -math.inf if rule[measure] is None else rule[measure]
        size = len(rule["antecedent"]) + len(rule["consequent"])
        sides = (rule["antecedent"], rule["consequent"])
        return -score, -rule["confidence"], -rule["freq"], size, rule["store"], sides

    sorted_rules = sorted(rules, key=get_sort_key)
    if not one_per_itemset:
        return sorted_rules[:limit]
    best_rule_by_itemset = {}
    for rule in sorted_rules:
        itemset = (rule["store"], frozenset(rule["antecedent"] + rule["consequent"]))
        best_rule_by_itemset.setdefault(itemset, rule)
    return list(best_rule_by_itemset.values())[:limit]


def encode_antecedents_as_dictionary(batch):
    antecedents = batch["antecedent"]
    encoded_antecedents = replace_list_values(antecedents, antecedents.flatten().dictionary_encode())
    return batch.set_column(batch.schema.get_field_index("antecedent"), "antecedent", encoded_antecedents)


@given(
    baskets=st.lists(st.lists(st.sampled_from("abcde"), min_size=2, max_size=5), min_size=1, max_size=8),
    measure=st.sampled_from(["leverage", "conviction", "freq"]),
    limit=st.integers(1, 12),
    one_per_itemset=st.booleans(),
    data=st.data(),
)
def test_top_row_collector_any_row_order_matches_full_sort(baskets, measure, limit, one_per_itemset, data):
    rules = [{"store": store, **rule} for store in (1, 2) for rule in compute_all_rules([*baskets, "ab"])]
    row_order = data.draw(st.permutations(range(len(rules))))
    batch_size = data.draw(st.sampled_from([7, 50, 1000]))
    table = pa.Table.from_pylist(rules).combine_chunks().take(row_order)
    collector = TopRowCollector(limit, measure, one_per_itemset=one_per_itemset)

    for batch in table.to_batches(batch_size):
        collector.add_batch(encode_antecedents_as_dictionary(batch))

    expected = select_top_rules_by_sorting(table.to_pylist(), measure, limit, one_per_itemset)
    assert collector.to_table().to_pylist() == expected


def test_collect_top_rules_by_p_value_ranks_ascending():
    rules = pa.Table.from_pylist(compute_all_rules(["ab", "cd"]))
    rules = rules.append_column("fisher_p", pa.array([0.5, 0.01, 0.2, 0.3]))

    top_rules = collect_top_rules(rules.to_batches(), limit=5, by="fisher_p")

    assert top_rules["fisher_p"].to_pylist() == [0.01, 0.2]


def test_collect_top_rules_no_batches_returns_empty_table():
    assert collect_top_rules([], limit=10).num_rows == 0
