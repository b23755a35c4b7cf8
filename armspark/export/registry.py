"""The export formats. The choices of ``--format`` and the lookup by file extension come from here.

The command line imports this module on every start, so each exporter is imported by its loader function.
"""

from collections.abc import Callable

from armspark.export.base import Exporter, ExportFormat

ExporterLoader = Callable[[], Exporter]

EXPORT_FORMATS: list[ExportFormat] = []


def register_format(
    name: str, *, extensions: tuple[str, ...], table_names: tuple[str, ...] | None = None
) -> Callable[[ExporterLoader], ExporterLoader]:
    """Return a decorator that registers a loader. The arguments are the attributes of ``ExportFormat``."""

    def register_loader(loader: ExporterLoader) -> ExporterLoader:
        EXPORT_FORMATS.append(ExportFormat(name, extensions, loader, table_names))
        return loader

    return register_loader


def list_formats(table_name: str | None = None) -> list[ExportFormat]:
    """Return the formats that can represent ``table_name``, or all formats if it is None."""
    if table_name is None:
        return list(EXPORT_FORMATS)
    return [export_format for export_format in EXPORT_FORMATS if export_format.supports_table(table_name)]


def find_format_by_name(name: str) -> ExportFormat | None:
    """Return the format called ``name``, or None."""
    for export_format in EXPORT_FORMATS:
        if export_format.name == name:
            return export_format
    return None


def find_format_by_extension(extension: str) -> ExportFormat | None:
    """Return the format of a file ``extension``, such as ``.csv`` in any letter case, or None."""
    for export_format in EXPORT_FORMATS:
        if extension.lower() in export_format.extensions:
            return export_format
    return None


@register_format("csv", extensions=(".csv",))
def _load_csv_exporter() -> Exporter:
    from armspark.export.csv import CsvExporter

    return CsvExporter()


@register_format("jsonl", extensions=(".jsonl", ".ndjson", ".json"))
def _load_json_lines_exporter() -> Exporter:
    from armspark.export.json_lines import JsonLinesExporter

    return JsonLinesExporter()


@register_format("pmml", extensions=(".pmml", ".xml"), table_names=("rules",))
def _load_pmml_exporter() -> Exporter:
    from armspark.export.pmml import PmmlExporter

    return PmmlExporter()
