"""Write the tables of a run in exchange formats.

To add a format, write one module with a subclass of ``base.Exporter``, and add one entry to ``registry``.
"""
