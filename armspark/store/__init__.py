"""Write, find and read runs: their directories, manifests and tables. Reading a run does not need Spark."""
