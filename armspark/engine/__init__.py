"""Task execution: the engine interface, the embedded engine and the Spark engine.

Only the subpackage ``spark`` imports PySpark, so an embedded job never loads it.
"""
