"""File systems and the Parquet writer. Nothing here depends on an engine."""
