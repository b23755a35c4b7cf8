"""Programs that the benchmark runs in subprocesses.

A program that ``measure_program`` runs must print a JSON object as its last line of output.
"""
