"""Kernels that search and count itemsets."""
