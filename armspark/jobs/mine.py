"""The ``mine`` job."""

from functools import partial

from armspark.inputs.log import TransactionDataset, open_dataset
from armspark.jobs.base import JobResult
from armspark.jobs.mining_job import MiningJob
from armspark.jobs.mining_steps import MiningParameters, mine_dataset
from armspark.jobs.quality_checks import check_last_day
from armspark.store.manifest import MiningManifest


class MineJob(MiningJob):
    """Counts the frequent itemsets of ``input``, and publishes them with their rules."""

    name = "mine"

    def create_dataset(self) -> TransactionDataset:
        config = self.config
        return open_dataset(self.engine, config.input, config.catalogue, self.date, config.itemsets.exclude)

    def execute(self) -> JobResult[MiningManifest]:
        config = self.config
        parameters = MiningParameters(config.itemsets, config.rules, config.limits, config.son)
        with self.open_writer() as writer:
            check_days = partial(check_last_day, self, writer)
            result = mine_dataset(self.engine, self.open_dataset(), parameters, check_days)
            self.notes += result.notes
            manifest = MiningManifest(
                **result.statistics, settings=self.dump_effective_settings(), itemsets=0, rules=0
            )
            return self.publish_tables(writer, result.itemsets, manifest)
