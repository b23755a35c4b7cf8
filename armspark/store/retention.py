"""Delete old runs and the directories of failed jobs, without affecting a concurrent job or reader."""

import datetime
import logging
import time

from armspark.io.file_system import FileInfo, FileSystem
from armspark.store.manifest import FORMAT_VERSION
from armspark.store.runs import (
    IN_PROGRESS_MARKER,
    LATEST_LINK,
    MANIFEST_FILE,
    Run,
    get_output_directory,
    iter_published_runs,
    list_run_directories,
)
from armspark.text import redact_credentials

logger = logging.getLogger(__name__)

# A running job keeps renewing its marker. A directory that is unmodified for this long is abandoned.
ABANDONED_RUN_TIMEOUT = datetime.timedelta(days=1)


def delete_old_runs(file_system: FileSystem, current_run_path: str, keep_runs: int) -> None:
    """Delete the old runs of an output directory, and its abandoned run directories.

    A damaged run is left for the user to inspect, and does not count towards ``keep_runs``. A run of a newer
    format, and one that is linked or may still be linked, is not deleted either.

    Args:
        file_system: The file system that reaches the runs.
        current_run_path: The run that the calling job published. It is always kept.
        keep_runs: The number of latest runs to keep.
    """
    output_directory = get_output_directory(current_run_path)
    runs = list(iter_published_runs(file_system, output_directory))
    intact_runs = [run for run in runs if not run.is_damaged]
    old_runs = [run for run in intact_runs[keep_runs:] if run.manifest["format_version"] <= FORMAT_VERSION]

    # If another job has published since the first listing, it may be linking one of the old runs. Nothing
    # is deleted then, because that job deletes them itself.
    if old_runs and runs == list(iter_published_runs(file_system, output_directory)):
        other_runs = [run for run in runs if run.path != current_run_path]
        protected_paths = {current_run_path, *_find_paths_in_use(file_system, output_directory, other_runs)}
        for run in old_runs:
            if run.path not in protected_paths:
                delete_run_directory(file_system, run.path)

    published_paths = {run.path for run in runs}
    for directory in list_run_directories(file_system, output_directory):
        if directory.path not in published_paths and _is_abandoned(file_system, directory):
            delete_run_directory(file_system, directory.path)


def delete_run_directory(file_system: FileSystem, directory: str) -> None:
    """Delete ``directory``. The manifest is deleted first, so that a partly deleted directory is no run."""
    logger.debug("Deleting the run directory %s", redact_credentials(directory))
    file_system.delete_path(f"{directory}/{MANIFEST_FILE}")
    file_system.delete_path(directory)


def _find_paths_in_use(file_system: FileSystem, output_directory: str, runs: list[Run]) -> list[str]:
    """Return the run that ``latest`` links to, and those of ``runs`` that a running job may still link.

    ``runs`` is ordered from the latest to the oldest. A job that is still publishing may link its run or any
    later one.
    """
    markers = [file_system.get_file_info(f"{run.path}/{IN_PROGRESS_MARKER}") for run in runs]
    linkable_run_count = 0
    for index, marker in enumerate(markers):
        if marker and not _is_expired(marker):
            linkable_run_count = index + 1
    paths = [run.path for run in runs[:linkable_run_count]]

    link = file_system.get_local_path(f"{output_directory}/{LATEST_LINK}")
    if link and link.is_symlink():
        paths.append(f"{output_directory}/runs/{link.readlink().name}")
    return paths


def _is_abandoned(file_system: FileSystem, directory: FileInfo) -> bool:
    """Return True if nothing in ``directory`` was modified within ``ABANDONED_RUN_TIMEOUT``."""
    marker = file_system.get_file_info(f"{directory.path}/{IN_PROGRESS_MARKER}")
    if marker and not _is_expired(marker):
        return False
    entries = file_system.list_directory(directory.path, is_recursive=True)
    files = [entry for entry in entries if not entry.is_directory]
    # An object store has no reliable time for a directory, so that is used only if there are no files.
    if not files:
        return _is_expired(directory)
    return all(_is_expired(file) for file in files)


def _is_expired(entry: FileInfo) -> bool:
    age_seconds = time.time() - entry.modified_time_ms / 1000
    return age_seconds > ABANDONED_RUN_TIMEOUT.total_seconds()
