"""The files of a Delta table's latest version, as the ``deltalake`` package reads them from its log."""

from urllib.parse import unquote

import pyarrow as pa

from armspark.arrow import normalize_type
from armspark.errors import ErrorCode, InputError
from armspark.inputs.folders import Folders
from armspark.inputs.log_files import LogFile
from armspark.io.errors import create_read_error
from armspark.io.file_system import FileInfo

# Any other feature changes what the Parquet files mean.
_READABLE = {"deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}


def delta_files(
    folders: Folders, root: FileInfo, section: str
) -> tuple[list[LogFile], dict[str, pa.DataType]]:
    """Return the table's files, and the types of its partition columns."""
    try:
        import deltalake
    except ImportError as error:
        raise InputError(
            ErrorCode.MISSING_DEPENDENCY,
            f"{root.path} is a Delta table, and reading it needs the deltalake package.",
            hint="Run pip install 'armspark[delta]', "
            f"or name the table in Spark's catalog with {section}.table.",
            setting=f"{section}.path",
            path=root.path,
            package="deltalake",
        ) from error
    try:
        table = deltalake.DeltaTable(str(folders.files.get_local_path(root.path) or root.path))
        features = set(table.protocol().reader_features or ()) - _READABLE
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if features:
            raise needs_catalog(root.path, f"it has the feature {min(features)}", section)
        actions = pa.table(table.get_add_actions())
        schema = pa.schema(table.schema().to_arrow())
        has_deleted = "deletionVectors" in (table.protocol().reader_features or ())
        masks = pa.table(table.deletion_vectors()).columns if has_deleted else [[], []]
    except deltalake.exceptions.DeltaError as error:
        raise create_read_error(root.path, str(error)) from error
    kinds = {name: normalize_type(schema.field(name).type) for name in table.metadata().partition_columns}
    if not len(actions):
        raise InputError(
            ErrorCode.EMPTY_INPUT,
            f"There are no rows: the Delta table {root.path} is empty.",
            hint=f"Correct {section}.path, or run the job again after the data is loaded.",
            setting=f"{section}.path",
            path=root.path,
        )
    fields = actions["partition"].combine_chunks() if kinds else None
    values = {name: fields.field(name).cast(pa.string()).to_pylist() for name in kinds if fields}
    kept_rows = {unquote(uri.as_py()): mask.values for uri, mask in zip(*masks, strict=True)}
    folders.files_under(root)  # one listing for all of them

    files = []
    for row, address in enumerate(map(unquote, actions["path"].to_pylist())):
        path = folders.files.qualify_path(address) if ":/" in address else f"{root.path}/{address}"
        folder, _, name = path.rpartition("/")
        if (entry := folders.inside(folder).get(name)) is None:
            raise create_read_error(path, "the table's transaction log lists it, but it does not exist")
        kept = next(
            (mask for uri, mask in kept_rows.items() if uri.endswith(f"/{address}") or uri == address), None
        )
        partitions = {name: texts[row] for name, texts in values.items()}
        files.append(LogFile(path, entry.size, entry.modified_time_ms, root.path, partitions, kept_rows=kept))
    return files, kinds


def needs_catalog(path: str, reason: str, section: str) -> InputError:
    return InputError(
        ErrorCode.UNSUPPORTED_FORMAT,
        f"{path} is a Delta table that only Spark's own reader can read, because {reason}.",
        hint=f"Name it in Spark's catalog, with {section}.table instead of path.",
        setting=f"{section}.path",
        path=path,
        table_format="Delta",
    )
