"""Recommend items for baskets from a run's rules, and evaluate those recommendations."""
