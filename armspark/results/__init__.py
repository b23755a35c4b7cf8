"""Query, rank and format the tables of a published run, without Spark."""
