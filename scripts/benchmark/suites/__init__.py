"""The benchmark suites. Each takes a Runner and a WorkloadFactory, and yields the rows of one table."""
