"""Generate, score and filter association rules, and build a run's tables from its frequent itemsets.

``output_tables.derive_output_tables`` is the entry point. In this package a *node* is an itemset's index in
the trie, and an *entry* is one item in one segment, as ``model.vocabulary`` defines it.
"""
