"""A file of a log: what its path says of it, and how a failure to read it is told."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

import pyarrow as pa

from armspark.errors import ErrorCode, InputError
from armspark.inputs.names import ColumnResolver
from armspark.io.errors import create_read_error
from armspark.io.file_system import FileSystem
from armspark.text import format_list

_FORMATS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("csv", "tsv", "dat", "txt", "arff"), "csv"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
    "orc": "orc",
}
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_NULL_PARTITION = ("", "__HIVE_DEFAULT_PARTITION__")


@dataclass(frozen=True)
class LogFile:
    path: str
    size: int
    modified: int
    base: str = ""  # the folder above the partition folders; empty without any
    partitions: Mapping[str, str | None] = field(default_factory=dict)
    number: int = 0  # among all the files of the path, whichever of them a job reads
    kept_rows: pa.BooleanArray | None = None  # of a Delta table's file that has deleted ones

    @property
    def codec(self) -> str | None:
        return _CODECS.get(self.path.rpartition(".")[2].lower())

    @property
    def plain_path(self) -> str:
        """The path without the ending of any compression."""
        return self.path.rpartition(".")[0] if self.codec else self.path

    @property
    def suffix(self) -> str:
        return self.plain_path.rpartition("/")[2].lower().rpartition(".")[2]

    @property
    def format(self) -> str | None:
        return _FORMATS.get(self.suffix)

    @property
    def plain_size(self) -> int:
        """A guess at the size of the text inside."""
        return self.size * (6 if self.codec or self.format == "xlsx" else 1)


def format_of(log_files: Sequence[LogFile], section: str) -> str:
    """Return the one format that the files' names show."""
    examples = {file.format: file.path for file in log_files}
    if len(examples) > 1:
        example_paths = list(examples.values())
        raise InputError(
            ErrorCode.MIXED_FORMATS,
            f"{section}.path holds files of different formats: {format_list(example_paths, 5, None)}.",
            hint="Choose some with a glob such as logs/*.csv or, if all have the same format, "
            f"set {section}.format.",
            setting=f"{section}.path",
            paths=example_paths,
        )
    ((kind, path),) = examples.items()
    if kind is None:
        raise InputError(
            ErrorCode.UNKNOWN_FORMAT,
            f"Cannot infer the format of {path} from its extension.",
            hint=f"Set {section}.format to parquet, orc, json, csv or xlsx. Save any other spreadsheet as "
            ".xlsx, and extract any archive other than .gz, .bz2 and .zst.",
            setting=f"{section}.format",
            path=path,
        )
    return kind


def partition_types(log_files: Sequence[LogFile]) -> dict[str, pa.DataType]:
    """Return the partition columns. One holds numbers only if that loses nothing, so 007 stays text."""
    values: dict[str, set[str]] = {}
    for file in log_files:
        for name, value in file.partitions.items():
            values.setdefault(name, set()).update([value] if value else [])
    return {name: _narrowest(texts) for name, texts in values.items()}


def partition_values(folders: str, encoding: str = "utf-8") -> dict[str, str | None]:
    """Return the values in a path such as ``dt=2026-01-30/store=7``."""
    pairs = (folder.split("=", 1) for folder in folders.split("/") if "=" in folder)
    return {unquote(n): None if value in _NULL_PARTITION else unquote(value, encoding) for n, value in pairs}


def partition_of(file: LogFile, name: str) -> str | None:
    """Return a file's value of a partition column, which it must have."""
    return file.partitions[ColumnResolver(list(file.partitions), f"The path of {file.path}").spelt(name, "")]


def refuse_packed_twins(log_files: Sequence[LogFile]) -> None:
    """A file beside its own archive would give every value twice, and every basket that has no key."""
    paths: dict[str, str] = {}
    for file in log_files:
        if (twin := paths.setdefault(file.plain_path, file.path)) != file.path:
            raise InputError(
                ErrorCode.DUPLICATE_FILE,
                f"{twin} and {file.path} differ only in their compression extension, so every basket would "
                "count twice.",
                hint=f"Remove one, or choose with a glob such as *.{twin.rpartition('.')[2]}. "
                "If they hold different baskets, rename one.",
                path=file.path,
                paths=[twin, file.path],
            )


def check_unchanged(files: FileSystem, log_files: Sequence[LogFile]) -> None:
    """Raise if a file is not as it was listed, since the tasks may then have read two versions of the log."""
    now: dict[str, tuple[int, int]] = {}
    for folder in {file.path.rpartition("/")[0] for file in log_files}:
        with reading(folder):
            now |= {
                entry.path: (entry.size, entry.modified_time_ms)
                for entry in files.list_directory(folder or "/")
            }

    def is_same_alone(file: LogFile) -> bool:
        """An object's time may be in milliseconds in a listing, and in seconds when it is asked for alone."""
        with reading(file.path):
            entry = files.get_file_info(file.path)
        return entry is not None and (entry.size, entry.modified_time_ms) == (file.size, file.modified)

    differing = (file for file in log_files if now.get(file.path) != (file.size, file.modified))
    if changed := [file.path for file in differing if not is_same_alone(file)]:
        raise changed_while_read(changed)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a failure to read as an InputError that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise create_read_error(path, str(error)) from error


def changed_while_read(paths: Sequence[str]) -> InputError:
    return InputError(
        ErrorCode.INPUT_CHANGED,
        f"The input changed while it was read: {format_list(paths, 3, None)}.",
        hint="Run the job again when the load has finished.",
        path=paths[0],
        count=len(paths),
    )


def _narrowest(texts: set[str]) -> pa.DataType:
    if not texts or not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return pa.string()
    return pa.int32() if all(abs(int(text)) < 2**31 for text in texts) else pa.int64()
