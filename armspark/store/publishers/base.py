"""The interface of a publisher."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from armspark.config.sections import OutputConfig
from armspark.engine.base import Engine
from armspark.store.runs import Run


@dataclass(frozen=True)
class PublishContext:
    """What a publisher is created from.

    Attributes:
        engine: The job's engine.
        config: The job's output settings.
        output_directory: ``config.path``, qualified.
        table_names: The tables that every run of this job has.
    """

    engine: Engine
    config: OutputConfig
    output_directory: str
    table_names: tuple[str, ...]


class Publisher(ABC):
    """Points readers at the latest run of an output directory, through a link, a catalog or the like.

    The run's manifest is its commit. A publisher acts only after that, and never changes the run.
    """

    def prepare_target(self) -> None:  # noqa: B027
        """Raise an ``ArmsparkError`` if the target cannot be used. Called before the job does any work."""

    def validate_target(self) -> None:  # noqa: B027
        """Raise if the target has become unusable. Called just before the run is committed."""

    @abstractmethod
    def publish_run(self, run: Run) -> None:
        """Replace what the target shows with ``run``, atomically.

        ``run`` is the latest one, which another job may have written. This must be idempotent: it is
        called again whenever a concurrent job has committed a later run in the meantime.
        """
