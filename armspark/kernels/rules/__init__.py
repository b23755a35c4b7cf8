"""Kernels that generate, test and match rules."""
