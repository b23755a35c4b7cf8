"""The base class of the jobs: a configuration, an engine, an input, and one run to publish."""

from __future__ import annotations

import datetime
import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numba
import pyarrow as pa

from armspark.config.loading import load_config
from armspark.config.redaction import dump_redacted_settings
from armspark.config.sections import InputConfig, JobConfig, OutputConfig
from armspark.engine.base import Engine
from armspark.errors import ConfigError, ErrorCode
from armspark.inputs.log import TransactionDataset
from armspark.store.manifest import Manifest, MiningManifest
from armspark.store.runs import Run, open_run
from armspark.store.writer import RunWriter
from armspark.text import redact_credentials
from armspark.version import VERSION

ConfigT = TypeVar("ConfigT", bound=JobConfig)
ManifestT = TypeVar("ManifestT", bound=Manifest)
SectionT = TypeVar("SectionT")


@dataclass(frozen=True)
class JobResult(Generic[ManifestT]):
    """What a job returns.

    Attributes:
        run: The published run.
        top_rules: The best few rules, if the job collected them for its summary while it wrote the table.
    """

    run: Run[ManifestT]
    top_rules: pa.Table | None = None


class Job(ABC, Generic[ConfigT]):
    """One execution of a job, on one engine. ``jobs.runner`` chooses the engine and creates the job.

    A subclass sets ``name``, and implements ``output_config`` and ``execute``. One that reads transactions
    also implements ``create_dataset``.

    Args:
        engine: Runs the job's tasks.
        config: What ``load_config`` returned.
        date: The value of ``--date``.
        force: Publish even if a quality check fails.

    Attributes:
        name: The job's name in the registry.
        table_names: The tables that publishers expose.
        notes: Remarks for the summary and the manifest. ``execute`` appends to them.

    Raises:
        ConfigError: If ``validate_config`` does.
    """

    name: ClassVar[str]
    table_names: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, engine: Engine, config: ConfigT, date: datetime.date | None = None, *, force: bool = False
    ) -> None:
        self.engine = engine
        self.config = config
        self.date = date
        self.force = force
        self.notes: list[str] = []
        self._dataset: TransactionDataset | None = None
        self.validate_config()

    @classmethod
    def load_config(cls, path: str | os.PathLike[str], overrides: Sequence[str]) -> JobConfig:
        """Read the YAML file at ``path``, with overrides of the form ``section.key=value``."""
        return load_config(path, overrides)

    @property
    @abstractmethod
    def output_config(self) -> OutputConfig:
        """Where this job publishes its runs."""

    @abstractmethod
    def execute(self) -> JobResult:
        """Do the work inside ``open_writer``, and finish with ``publish_run``."""

    @property
    def owner_name(self) -> str:
        """The job that the manifest names as the owner of the output directory."""
        return self.name

    @property
    def output_setting(self) -> str:
        """The setting that names the output directory, for messages."""
        return f"{self.name}.output"

    @property
    def input_config(self) -> InputConfig:
        """The input that dates the run, and that ``create_dataset`` reads."""
        return self.config.input

    @property
    def reads_dataset(self) -> bool:
        """Whether ``execute`` calls ``open_dataset``."""
        return True

    @property
    def uses_catalog(self) -> bool:
        """Whether the job reads or writes a table of Spark's catalog, so that a new session needs Hive."""
        sections = (self.input_config, self.config.catalogue, self.output_config)
        return any(section is not None and section.table for section in sections)

    def create_dataset(self) -> TransactionDataset:
        """List and validate the job's transactions. Call ``open_dataset``, which does this only once."""
        raise NotImplementedError(f"The job {self.name} must implement create_dataset or reads_dataset.")

    def validate_config(self) -> None:
        """Raise ``ConfigError`` for what is wrong with the settings, before any engine starts."""
        self.input_config.resolve_run_date(self.date)
        if self.reads_dataset and self.input_config.window:
            self.input_config.window.resolve_date_range(self.date)

    def check_engine_support(self) -> None:
        """Raise ``NeedsSparkError`` if the job needs Spark, and its engine is the embedded one.

        Only an opened input shows whether it needs Spark, so this opens it. ``execute`` then reuses it.
        """
        self.engine.require_path_access(self.output_config.path, self.output_setting)
        self._create_writer(self.input_config.resolve_run_date(self.date))  # creates the publishers
        if self.reads_dataset:
            self.open_dataset()

    def require_section(self, section: SectionT | None, example_keys: str) -> SectionT:
        """Return the section of the job's own name, or raise an error that suggests ``example_keys``."""
        if section is None:
            raise ConfigError(
                ErrorCode.MISSING_SETTING,
                f"The configuration has no {self.name} section.",
                hint=f"Add one: {self.name}: {{{example_keys}}}.",
                setting=self.name,
            )
        return section

    def open_dataset(self) -> TransactionDataset:
        """Return the job's transactions, which are listed and validated on the first call."""
        if self._dataset is None:
            with self.engine.enter_stage("Open the log"):
                self._dataset = self.create_dataset()
        return self._dataset

    def open_mining_run(self, output_path: str) -> Run[MiningManifest]:
        """Open the latest run that ``mine`` or ``rules`` published under ``output_path``."""
        return open_run(output_path, self.engine.file_system).require_mining_run()

    def dump_effective_settings(self) -> dict[str, Any]:
        """Return the configuration for the manifest: redacted, and with the Spark settings in effect."""
        spark_settings = self.engine.get_effective_settings(self.config.spark)
        return dump_redacted_settings(self.config.model_copy(update={"spark": spark_settings}))

    @contextmanager
    def open_writer(self, date: datetime.date | None = None) -> Iterator[RunWriter]:
        """Create the run's directory, and verify that the publishers and the workers can use it.

        Args:
            date: The run's date. By default it follows from ``--date`` and the input's window.
        """
        with self._create_writer(date or self.input_config.resolve_run_date(self.date)) as writer:
            writer.check_workers()
            yield writer

    def publish_run(self, writer: RunWriter, job_manifest: ManifestT) -> Run[ManifestT]:
        """Add the settings, notes, timings and versions to ``job_manifest``, and publish the run."""
        settings = self.dump_effective_settings()
        notes = [*self.notes, *self._describe_overridden_spark_settings(settings["spark"])]
        if "settings" not in job_manifest:
            job_manifest["settings"] = settings
        job_manifest["engine"] = self.engine.name
        job_manifest["stages"] = self.engine.stage_seconds
        job_manifest["notes"] = [redact_credentials(note) for note in notes]
        job_manifest["versions"] = {
            "armspark": VERSION,
            **self.engine.get_versions(),
            "python": platform.python_version(),
            "numba": numba.__version__,
            "pyarrow": pa.__version__,
        }
        return writer.publish_run(job_manifest)

    def _create_writer(self, date: datetime.date) -> RunWriter:
        return RunWriter(self.engine, self.output_config, date, self.owner_name, self.table_names)

    def _describe_overridden_spark_settings(self, effective_settings: dict[str, str]) -> list[str]:
        configured_settings = dump_redacted_settings(self.config)["spark"]
        return [
            f"{key} is {effective_settings.get(key, 'not set')}, not the configuration's {value}: "
            "spark-submit or the running session takes precedence."
            for key, value in configured_settings.items()
            if effective_settings.get(key) != value
        ]
