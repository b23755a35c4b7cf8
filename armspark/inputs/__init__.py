"""Files, tables and data frames as lines of baskets."""
