"""Tries of itemsets, stored as flat arrays."""
