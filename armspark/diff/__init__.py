"""Compare the rules of two runs or segments."""
