"""The ``rules`` job."""

import datetime
from typing import Any, cast

from armspark.errors import ConfigError, ErrorCode
from armspark.jobs.base import JobResult
from armspark.jobs.mining_job import MiningJob
from armspark.jobs.quality_checks import find_changed_sections
from armspark.store.itemset_reader import load_itemsets
from armspark.store.manifest import MiningManifest, MiningStatistics
from armspark.store.runs import Run

# The sections that determined the stored itemsets. Changing them has no effect without mining again.
_COUNTING_SECTIONS = ("input", "catalogue", "itemsets", "son")


class RulesJob(MiningJob):
    """Publishes new rules from the itemsets of the latest run, without reading the transactions."""

    name = "rules"

    @property
    def reads_dataset(self) -> bool:
        return False

    def validate_config(self) -> None:
        if self.date:
            raise ConfigError(
                ErrorCode.INVALID_ARGUMENT,
                "--date: a rules run takes the date of the run whose itemsets it reads.",
                hint="Remove --date.",
                setting="--date",
            )
        self.require_section(self.config.rules, "min_confidence: 0.5")
        super().validate_config()

    def execute(self) -> JobResult[MiningManifest]:
        source_run = self.open_mining_run(self.config.output.path)
        self.notes.append(f"The itemsets are those of {source_run.name}; the log was not read.")
        date, mined_time = source_run.sort_key[:2]
        manifest = MiningManifest(
            **_copy_mining_statistics(source_run.manifest),
            settings=self._merge_settings(source_run),
            itemsets_from=source_run.name,
            mined=mined_time,
            itemsets=0,
            rules=0,
        )
        with self.open_writer(datetime.date.fromisoformat(date)) as writer:
            with self.engine.enter_stage("Read the itemsets"):
                itemsets = load_itemsets(source_run)
            return self.publish_tables(writer, itemsets, manifest)

    def _merge_settings(self, source_run: Run[MiningManifest]) -> dict[str, Any]:
        """Return the source run's counting sections and this job's other ones. Note any ignored change."""
        source_settings = source_run.manifest["settings"]
        job_settings = self.dump_effective_settings()
        settings = {name: section for name, section in source_settings.items() if name in _COUNTING_SECTIONS}
        settings["itemsets"] = settings["itemsets"] | {"keep": self.config.itemsets.keep}
        if ignored_sections := find_changed_sections(settings, job_settings, _COUNTING_SECTIONS):
            self.notes.append(
                f"The changes under {' and '.join(ignored_sections)} take effect only with armspark mine."
            )
        settings |= {
            name: section for name, section in job_settings.items() if name not in _COUNTING_SECTIONS
        }
        return settings


def _copy_mining_statistics(manifest: MiningManifest) -> MiningStatistics:
    statistics = {key: value for key, value in manifest.items() if key in MiningStatistics.__annotations__}
    return cast(MiningStatistics, statistics)
