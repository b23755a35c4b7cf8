"""The user's Spark SQL: parsed by sqlglot, and in its common part evaluated on Arrow."""
