"""The ``substitutes`` job."""

import os
from collections.abc import Sequence

from armspark.config.loading import load_job_config
from armspark.config.sections import Config, JobConfig, OutputConfig, SubstitutesConfig
from armspark.inputs.log import TransactionDataset, open_dataset
from armspark.jobs.base import Job, JobResult
from armspark.mining.substitutes import find_substitutes
from armspark.store.manifest import SubstitutesManifest
from armspark.store.schemas import SUBSTITUTES_TABLE


class SubstitutesJob(Job[JobConfig]):
    """Publishes the pairs of products that the same customers buy, but seldom in one basket.

    Its configuration may omit the sections for mining. If it has them, ``itemsets.exclude`` and
    ``output.keep_runs`` apply here too.
    """

    name = "substitutes"
    table_names = (SUBSTITUTES_TABLE,)

    @classmethod
    def load_config(cls, path: str | os.PathLike[str], overrides: Sequence[str]) -> JobConfig:
        return load_job_config(path, overrides)

    @property
    def section(self) -> SubstitutesConfig:
        return self.require_section(self.config.substitutes, "within: COLUMN, output: DIRECTORY")

    @property
    def output_config(self) -> OutputConfig:
        keep_runs = self.config.output.keep_runs if isinstance(self.config, Config) else None
        return OutputConfig(path=self.section.output, keep_runs=keep_runs)

    @property
    def excluded_items(self) -> tuple[str, ...]:
        return self.config.itemsets.exclude if isinstance(self.config, Config) else ()

    def create_dataset(self) -> TransactionDataset:
        return open_dataset(
            self.engine,
            self.config.input,
            self.config.catalogue,
            self.date,
            self.excluded_items,
            within=self.section.within,
            aggregates=["customer"],
        )

    def execute(self) -> JobResult[SubstitutesManifest]:
        with self.open_writer() as writer:
            with (
                find_substitutes(
                    self.engine, self.open_dataset(), self.section, self.excluded_items
                ) as result,
                self.engine.enter_stage("Find substitutes"),
            ):
                pair_count = writer.write_table(SUBSTITUTES_TABLE, result.table).row_count
            self.notes += result.notes
            manifest = SubstitutesManifest(**result.statistics, substitutes=pair_count)
            return JobResult(self.publish_run(writer, manifest))
