"""Kernels that select recommendations."""
