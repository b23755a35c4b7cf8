"""The base class of ``mine`` and ``rules``, which publish the same tables in the same output directory."""

from contextlib import closing

from armspark.config.sections import Config, OutputConfig
from armspark.engine.base import LazyTable
from armspark.jobs.base import Job, JobResult
from armspark.jobs.mining_steps import SUMMARY_RULE_COUNT, append_top_rules
from armspark.jobs.quality_checks import compare_with_previous_run
from armspark.model.condensed_itemsets import CondensedItemsets
from armspark.model.vocabulary import Itemsets
from armspark.results.ranking import collect_top_rules, describe_low_customer_rules
from armspark.rules.output_tables import derive_output_tables
from armspark.store.manifest import MiningManifest
from armspark.store.runs import MINING_JOB_NAME
from armspark.store.schemas import AGGREGATES_TABLE, ITEMSETS_TABLE, RULES_TABLE, TREND_TABLE
from armspark.store.writer import RunWriter


class MiningJob(Job[Config]):
    """A job that derives the rules of some itemsets, and publishes both under ``output.path``."""

    table_names = (ITEMSETS_TABLE, RULES_TABLE)

    @property
    def owner_name(self) -> str:
        return MINING_JOB_NAME

    @property
    def output_setting(self) -> str:
        return "output.path"

    @property
    def output_config(self) -> OutputConfig:
        return self.config.output

    def publish_tables(
        self, writer: RunWriter, itemsets: Itemsets | CondensedItemsets, manifest: MiningManifest
    ) -> JobResult[MiningManifest]:
        """Write the tables of ``itemsets``, compare the run with the previous one, and publish it.

        Args:
            writer: The open writer of the run.
            itemsets: The frequent itemsets.
            manifest: The mining statistics and the settings. Its row counts are set here.
        """
        engine = self.engine
        config = self.config
        tables = derive_output_tables(
            engine, itemsets, config.itemsets.keep, config.rules, config.limits.max_rules
        )
        with closing(tables):
            with engine.enter_stage("Write itemsets"):
                manifest["itemsets"] = writer.write_table(ITEMSETS_TABLE, tables.itemsets).row_count
                if tables.aggregates:
                    writer.write_table(AGGREGATES_TABLE, tables.aggregates)
            if tables.trend:
                with engine.enter_stage("Write the trend"):
                    manifest["trend"] = writer.write_table(TREND_TABLE, tables.trend).row_count
            with engine.enter_stage("Write rules"):
                rule_batches = tables.rules.batches.map_partitions(append_top_rules)
                rules_result = writer.write_table(RULES_TABLE, LazyTable(rule_batches, tables.rules.schema))
        manifest["rules"] = rules_result.row_count

        top_rule_batches = rules_result.side_outputs
        self.notes += tables.notes
        self.notes += describe_low_customer_rules(top_rule_batches, SUMMARY_RULE_COUNT)
        compare_with_previous_run(self, writer, manifest)
        run = self.publish_run(writer, manifest)
        return JobResult(run, collect_top_rules(top_rule_batches, SUMMARY_RULE_COUNT))
