"""Publish the latest run as the symbolic link ``latest``, where the output is on a local disk."""

from pathlib import Path

from armspark.errors import ConfigError, ErrorCode
from armspark.io.errors import warn_on_failure
from armspark.io.file_system import write_atomically
from armspark.store.publishers.base import Publisher
from armspark.store.runs import Run


class LatestLinkPublisher(Publisher):
    """Maintains the link for other programs. armspark itself finds the latest run by its manifest."""

    def __init__(self, link_path: Path) -> None:
        self._link_path = link_path

    def prepare_target(self) -> None:
        if not self._link_path.is_symlink() and self._link_path.exists():
            raise ConfigError(
                ErrorCode.OUTPUT_PATH_CONFLICT,
                f"output.path: {self._link_path} exists and is not a symbolic link. "
                "armspark needs that name for its link to the latest run.",
                hint="Move it, or choose another output.path.",
                setting="output.path",
                path=self._link_path,
            )

    def publish_run(self, run: Run) -> None:
        with (
            warn_on_failure(f"Cannot update the link {self._link_path}; armspark.latest() finds the run"),
            write_atomically(self._link_path) as temporary_path,
        ):
            temporary_path.symlink_to(Path("runs", run.name), target_is_directory=True)
