"""Find and open published runs.

An output directory is laid out as follows. A run directory becomes a run when its manifest is written::

    runs/<date>_<start time>-<random id>/    such as 2026-01-30_20260131T020000Z-0123abcd
        manifest.json
        <table>/*.parquet
        _in_progress                         only while the job is running
    latest                                   a symbolic link to the latest run, on a local disk

Other jobs may publish and delete runs at any time, and there is no lock. The order of the file operations
in this module is therefore part of the publish protocol.
"""

from __future__ import annotations

import datetime
import itertools
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, cast

from armspark.config.exact_numbers import ExactNumber
from armspark.config.values import parse_exact_number
from armspark.errors import ErrorCode, InputError, redact_causes
from armspark.io.errors import create_read_error
from armspark.io.file_system import FileInfo, FileSystem, escape_glob
from armspark.store.manifest import FORMAT_VERSION, Manifest, MiningManifest
from armspark.store.schemas import (
    ITEMSETS_TABLE,
    RECOMMENDATIONS_TABLE,
    RULES_TABLE,
    SUBSTITUTES_TABLE,
    TREND_TABLE,
)
from armspark.store.tables import StoredTable
from armspark.text import redact_credentials

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Manifest, covariant=True)

MANIFEST_FILE = "manifest.json"
LATEST_LINK = "latest"
IN_PROGRESS_MARKER = "_in_progress"

# The job name of the runs of both ``mine`` and ``rules``, whose manifests have no key ``job``.
MINING_JOB_NAME = "mine"

_REQUIRED_MINING_KEYS = {"baskets", "min_count", "itemsets", "rules", "segments", "settings", "finished"}
# The manifest stores the row count of each of these tables under the table's name.
_TABLES_WITH_ROW_COUNT = (ITEMSETS_TABLE, RULES_TABLE, RECOMMENDATIONS_TABLE, TREND_TABLE, SUBSTITUTES_TABLE)
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
_RUN_NAME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d_\d{8}T\d{6}Z-[0-9a-f]{8}")


class RunSortKey(NamedTuple):
    """Orders runs from the oldest to the latest. Dates and times are in ISO format.

    Attributes:
        date: The run's date.
        mined: When the run that counted the itemsets finished. A run of ``rules`` therefore directly
            follows the run that it read.
        finished: When this run finished.
        name: The name of the run's directory.
    """

    date: str
    mined: str
    finished: str
    name: str


@dataclass(frozen=True, repr=False)
class Run(Generic[M]):
    """A published directory of tables, with its manifest. It never changes.

    ``require_mining_run`` checks which job wrote the run, and narrows the type of ``manifest``.

    Attributes:
        path: The qualified path of the run's directory. It may contain credentials.
        manifest: The contents of ``manifest.json``.
        file_system: The file system that reaches ``path``.
        is_damaged: Whether ``manifest.json`` is corrupt. ``manifest`` is then a placeholder that has only
            what ``sort_key`` needs.
    """

    path: str
    manifest: M
    file_system: FileSystem = field(compare=False)
    is_damaged: bool = False
    _open_tables: dict[str, StoredTable] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return f"Run(path={self.redacted_path!r})"

    @property
    def redacted_path(self) -> str:
        """``path`` without credentials."""
        return redact_credentials(self.path)

    @property
    def name(self) -> str:
        """The name of the run's directory."""
        return _get_base_name(self.path)

    @property
    def output_directory(self) -> str:
        """The directory that contains ``runs/``."""
        return get_output_directory(self.path)

    @property
    def job_name(self) -> str:
        """The job that wrote the run. A run of ``rules`` counts as one of ``mine``."""
        return get_job_name(self.manifest)

    @property
    def date(self) -> datetime.date:
        """The last day of the run's data."""
        return datetime.date.fromisoformat(self.manifest["date"])

    @property
    def sort_key(self) -> RunSortKey:
        """The latest run of an output directory has the highest key."""
        finished = str(self.manifest.get("finished", ""))
        mined = str(self.manifest.get("mined", finished))
        date = get_sort_date(self.name) if _is_run_name(self.name) else self.manifest["date"]
        return RunSortKey(date=date, mined=mined, finished=finished, name=self.name)

    @property
    def keep_mode(self) -> str:
        """The stored setting ``itemsets.keep``: ``all``, ``closed`` or ``maximal``."""
        return str(self.manifest["settings"]["itemsets"]["keep"])

    @property
    def level_names(self) -> tuple[str, ...]:
        """The stored settings ``catalogue.item`` and then ``catalogue.levels``. Empty without levels."""
        manifest: Manifest = self.manifest
        catalogue_settings = manifest.get("settings", {}).get("catalogue", {})
        if not catalogue_settings.get("levels"):
            return ()
        return (catalogue_settings["item"], *catalogue_settings["levels"])

    @property
    def min_confidence(self) -> ExactNumber:
        """The stored setting ``rules.min_confidence``, or 1 if the run has no ``rules`` section."""
        rules_settings = self.manifest["settings"].get("rules", {})
        # Parsed as text, because a number in a manifest stands for the decimal that is written there.
        return parse_exact_number(str(rules_settings.get("min_confidence", 1)))

    @property
    def has_only_itemsets(self) -> bool:
        """Whether the run was mined without a ``rules`` section."""
        return self.job_name == MINING_JOB_NAME and "rules" not in self.manifest["settings"]

    @property
    def is_latest(self) -> bool:
        """Whether this is now the latest run of its output directory. Each access lists the directory."""
        latest_run = find_latest_run(self.file_system, self.output_directory)
        return latest_run is not None and latest_run.path == self.path

    def require_mining_run(self) -> Run[MiningManifest]:
        """Return this run if ``mine`` or ``rules`` wrote it, and otherwise raise an ``InputError``."""
        if self.job_name == MINING_JOB_NAME:
            return cast(Run[MiningManifest], self)
        hint = "Specify the output.path of mine."
        if mined_run_path := self.manifest.get("mined_run"):
            hint = f"Specify the output.path of mine, or the run that {self.job_name} read: {mined_run_path}"
        raise InputError(
            ErrorCode.WRONG_RUN_TYPE,
            f"{self.path} was written by {self.job_name}, not by mine or rules.",
            hint=hint,
            path=self.path,
            job=self.job_name,
        )

    def table_path(self, name: str) -> str:
        """Return the path of the table or file ``name`` in the run's directory."""
        return f"{self.path}/{name}"

    def open_table(self, name: str) -> StoredTable:
        """Open the table ``name``. Its Parquet footers are read by the first call, and then cached.

        Raises:
            InputError: If the table is missing or unreadable, or its row count differs from the manifest's.
        """
        if name not in self._open_tables:
            expected_row_count = None
            if name in _TABLES_WITH_ROW_COUNT:
                expected_row_count = cast(int | None, self.manifest.get(name))
            self._open_tables[name] = StoredTable(self.file_system, self.table_path(name), expected_row_count)
        return self._open_tables[name]

    def to_frame(self, spark: SparkSession, name: str) -> DataFrame:
        """Return the table ``name`` as a DataFrame of the session ``spark``."""
        return spark.read.parquet(escape_glob(self.table_path(name)))


@redact_causes()
def latest(path: str | os.PathLike[str], spark: SparkSession | None = None) -> str:
    """Return the directory of the latest run under an output path.

    Unlike the ``latest`` link, which exists only on a local disk, this works on every file system.

    Args:
        path: A job's output directory, such as ``output.path``. A run's own directory gives that run.
        spark: The session through which the store is reached. It defaults to the active session. Without
            one, Arrow reaches the store, and no JVM is started.

    Returns:
        An absolute path or a URI. Each table is a directory of Parquet files below it.

    Raises:
        InputError: If ``path`` has no finished run or cannot be read, or if the latest run has a corrupt
            manifest or a newer format than this release reads.
        ConfigError: If there is no session, and Arrow does not support the file system of ``path``.

    Example:
        >>> rules = spark.read.parquet(armspark.latest("s3a://bucket/out") + "/rules")  # doctest: +SKIP
    """
    # If PySpark has not been imported, no session is active, and importing it would be slow.
    pyspark_sql = sys.modules.get("pyspark.sql")
    if spark is None and pyspark_sql:
        spark = pyspark_sql.SparkSession.getActiveSession()
    if spark is None:
        return open_run(path).path
    from armspark.engine.spark.engine import create_spark_engine

    return open_run(path, create_spark_engine(spark).file_system).path


def open_run(path: str | os.PathLike[str], file_system: FileSystem | None = None) -> Run:
    """Open a run for reading.

    Args:
        path: A run's directory. An output directory, or its ``latest``, gives its latest run.
        file_system: The file system that reaches ``path``. It defaults to Arrow's.

    Raises:
        InputError: If ``path`` has no finished run or cannot be read, or if the run has a corrupt manifest
            or a newer format than this release reads.
    """
    path = os.fspath(path)
    try:
        run = _resolve_run(file_system or FileSystem(), path)
    except OSError as error:
        raise create_read_error(path, str(error), "Specify a directory that you may read.") from error
    if run is None:
        raise InputError(
            ErrorCode.RUN_NOT_FOUND,
            f"{path} has no finished run.",
            hint="Run armspark mine first, or specify its output.path or a directory in that path's runs/.",
            path=path,
        )
    if run.is_damaged:
        raise InputError(
            ErrorCode.RUN_CORRUPT,
            f"{run.path}/{MANIFEST_FILE} is damaged.",
            hint="Restore it, or run its job again. To go back to the previous run, delete its directory.",
            path=f"{run.path}/{MANIFEST_FILE}",
        )
    format_version = run.manifest["format_version"]
    if format_version > FORMAT_VERSION:
        raise InputError(
            ErrorCode.UNSUPPORTED_RUN_VERSION,
            f"{run.path} has format_version {format_version}, "
            f"and this armspark reads up to {FORMAT_VERSION}.",
            hint="Upgrade armspark.",
            path=run.path,
            value=format_version,
            limit=FORMAT_VERSION,
        )
    logger.debug("Opened the %s run %s", run.job_name, run.redacted_path)
    return run


def open_previous_run(run: Run) -> Run:
    """Open the run that directly precedes ``run`` in its output directory.

    Raises:
        InputError: If there is none, or ``run`` was renamed, or the previous run cannot be opened.
    """
    previous_run = None
    if _is_run_name(run.name):
        previous_run = find_latest_run(
            run.file_system, run.output_directory, lambda other_run: other_run.sort_key < run.sort_key
        )
    if previous_run is None:
        raise InputError(
            ErrorCode.NO_PREVIOUS_RUN,
            f"{run.path} has no previous run.",
            hint="Specify two runs, or keep at least two with output.keep_runs.",
            path=run.path,
        )
    return open_run(previous_run.path, run.file_system)


def find_latest_run(
    file_system: FileSystem, output_directory: str, predicate: Callable[[Run], bool] = lambda _: True
) -> Run | None:
    """Return the latest run in ``output_directory`` that satisfies ``predicate``, or None.

    The run may be damaged. The directory is listed until two consecutive results match, because a concurrent
    job can publish a run and delete the one that was listed.
    """

    def find_run() -> Run | None:
        return next(filter(predicate, iter_published_runs(file_system, output_directory)), None)

    run = find_run()
    while True:
        next_run = find_run()
        if _get_optional_path(next_run) == _get_optional_path(run):
            return run
        run = next_run


def iter_published_runs(file_system: FileSystem, output_directory: str) -> Iterator[Run]:
    """Yield the runs in ``output_directory`` from the latest to the oldest, including damaged ones.

    Manifests are read one date at a time, so a caller that stops early does not read them all.
    """

    def get_directory_date(directory: FileInfo) -> str:
        return get_sort_date(directory.name)

    directories = list_run_directories(file_system, output_directory)
    directories.sort(key=get_directory_date, reverse=True)
    for _, same_date_directories in itertools.groupby(directories, key=get_directory_date):
        runs = []
        for directory in same_date_directories:
            if run := read_run(file_system, directory.path):
                runs.append(run)
        yield from sorted(runs, key=lambda run: run.sort_key, reverse=True)


def list_run_directories(file_system: FileSystem, output_directory: str) -> list[FileInfo]:
    """Return the run directories in ``output_directory``, published or not, sorted by name."""
    entries = file_system.list_directory(f"{output_directory}/runs")
    return [entry for entry in entries if entry.is_directory and _is_run_name(entry.name)]


def read_run(file_system: FileSystem, directory: str) -> Run | None:
    """Read the manifest in ``directory``.

    Returns:
        The run, which is marked as damaged if its manifest is corrupt. None if there is no manifest, or it is
        another program's, or it is still being written.
    """
    # A store without an atomic rename shows a partial manifest while its job is in progress. That job may
    # finish between the read of the manifest and the check of the marker, so the manifest is read twice.
    for is_last_attempt in (False, True):
        try:
            manifest = json.loads(file_system.read_bytes(f"{directory}/{MANIFEST_FILE}"))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            manifest = None
        if _is_valid_manifest(manifest):
            return Run(directory, cast(Manifest, manifest), file_system)
        if not _is_run_name(_get_base_name(directory)):
            return None
        if not is_last_attempt and file_system.get_file_info(f"{directory}/{IN_PROGRESS_MARKER}"):
            return None
    return _create_damaged_run(file_system, directory)


def get_job_name(manifest: Manifest) -> str:
    """Return the name of the job that wrote ``manifest``. ``rules`` counts as ``mine``."""
    return manifest.get("job", MINING_JOB_NAME)


def get_output_directory(run_path: str) -> str:
    """Return the directory that contains the ``runs/`` of ``run_path``."""
    return run_path.rsplit("/", 2)[0]


def get_sort_date(run_name: str) -> str:
    """Return the ISO date by which the run directory ``run_name`` is ordered.

    Release 0.1.0 accepted a date in the future. A run that is dated more than one day after its start is
    ordered by the day of its start.
    """
    run_date, start_date = _parse_run_name(run_name)
    if run_date <= start_date:
        return run_date
    day_after_start = datetime.date.fromisoformat(start_date) + datetime.timedelta(days=1)
    if run_date > day_after_start.isoformat():
        return start_date
    return run_date


def is_dated_by_start_time(run_path: str) -> bool:
    """Return True if the date of the run at ``run_path`` is the UTC day on which its job started."""
    run_date, start_date = _parse_run_name(_get_base_name(run_path))
    return run_date == start_date


def _resolve_run(file_system: FileSystem, path: str) -> Run | None:
    """Return the run at ``path`` or, if ``path`` is an output directory or its link, the latest run."""
    directory = file_system.qualify_path(path)
    parent_directory, _, name = directory.rpartition("/")
    # The link is for other programs, and is not relied on: a killed job may have left it stale, and some
    # stores have no links.
    if name == LATEST_LINK and (latest_run := find_latest_run(file_system, parent_directory)):
        return latest_run

    local_path = file_system.get_local_path(directory)
    if local_path and local_path.is_symlink():
        # Resolved once, because the link may be changed while the run is being read.
        directory = file_system.qualify_path(f"file:{local_path.resolve()}")
    return read_run(file_system, directory) or find_latest_run(file_system, directory)


def _is_valid_manifest(manifest: object) -> bool:
    """Return True if ``manifest``, parsed from JSON, has the keys that readers rely on."""
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        return False
    if manifest["format_version"] > FORMAT_VERSION:
        return True  # the keys of a newer format are unknown
    if not _DATE_PATTERN.fullmatch(str(manifest.get("date"))):
        return False
    # The keys of a mining run are required only if the job runner wrote it, which adds versions and stages.
    is_mining_manifest = "job" not in manifest and ("versions" in manifest or "stages" in manifest)
    return not is_mining_manifest or manifest.keys() >= _REQUIRED_MINING_KEYS


def _create_damaged_run(file_system: FileSystem, directory: str) -> Run:
    """Create a placeholder for the run in ``directory``, whose manifest is corrupt.

    Its finish time is estimated from its tables, which were written just before the manifest.
    """
    entries = file_system.list_directory(directory, is_recursive=True)
    files = [entry for entry in entries if not entry.is_directory]
    table_files = [file for file in files if file.name != MANIFEST_FILE]
    finish_time_ms = max((file.modified_time_ms for file in table_files or files), default=0)
    finish_time = datetime.datetime.fromtimestamp(finish_time_ms / 1000, datetime.UTC)
    manifest = Manifest(
        format_version=FORMAT_VERSION, finished=finish_time.isoformat(timespec="microseconds")
    )
    return Run(directory, manifest, file_system, is_damaged=True)


def _parse_run_name(run_name: str) -> tuple[str, str]:
    """Return the run's date and the day of its start, both in ISO format."""
    run_date, _, start_time = run_name.partition("_")
    return run_date, f"{start_time[:4]}-{start_time[4:6]}-{start_time[6:8]}"


def _is_run_name(name: str) -> bool:
    return _RUN_NAME_PATTERN.fullmatch(name) is not None


def _get_base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _get_optional_path(run: Run | None) -> str | None:
    return None if run is None else run.path
