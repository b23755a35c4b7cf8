"""The ``recommend`` job."""

import logging
from functools import partial

import pyarrow as pa

from armspark.arrow import cast_or_null
from armspark.config.sections import CatalogueConfig, RecommendConfig
from armspark.engine.base import LazyTable, WriteResult
from armspark.inputs.catalogue import read_catalogue
from armspark.inputs.opening import open_source
from armspark.jobs.base import JobResult
from armspark.jobs.stored_rules import StoredRulesJob
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.batch import BatchRecommender, RecommendationCounters, RecommendTaskMetrics
from armspark.recommend.counters import BasketCounters
from armspark.recommend.seed_items import SeedItems
from armspark.recommend.stored import StoredRules
from armspark.store.manifest import RecommendManifest
from armspark.store.schemas import RECOMMENDATIONS_TABLE, build_recommendations_schema
from armspark.store.writer import RunWriter

logger = logging.getLogger(__name__)

_MAX_TASK_RECOMMENDATIONS = 50_000_000


class RecommendJob(StoredRulesJob):
    """Publishes a ranked list of items for each basket, or for each item, under ``recommend.output``."""

    name = "recommend"
    table_names = (RECOMMENDATIONS_TABLE,)

    @property
    def section(self) -> RecommendConfig:
        return self.require_section(self.config.recommend, "output: DIRECTORY")

    @property
    def reads_dataset(self) -> bool:
        return self.section.per == "basket"

    @property
    def seed_catalogue(self) -> CatalogueConfig | None:
        """The catalogue whose items all get a list. That needs ``per: item`` and ``fill: bestsellers``."""
        if self.config.has_bestseller_fill and not self.reads_dataset:
            return self.config.catalogue
        return None

    def check_engine_support(self) -> None:
        super().check_engine_support()
        catalogue = self.seed_catalogue
        if catalogue is not None:
            open_source(self.engine, catalogue, "catalogue", [catalogue.item])

    def execute(self) -> JobResult[RecommendManifest]:
        with self.open_stored_rules() as rules, self.open_writer() as writer:
            if self.reads_dataset:
                result = self._write_basket_lists(writer, rules)
            else:
                result = self._write_item_lists(writer, rules)

            task_metrics = result.side_outputs
            baskets = sum((task.baskets for task in task_metrics), BasketCounters())
            recommendations = sum((task.recommendations for task in task_metrics), RecommendationCounters())
            manifest = RecommendManifest(
                rules=rules.rule_count,
                mined_run=rules.run.redacted_path,
                recommendations=result.row_count,
                baskets=baskets.basket_count,
                answered=recommendations.answered_count,
                filled=recommendations.filled_count,
            )
            if self.reads_dataset:
                bucket_metrics = [task.scan_metrics for task in task_metrics if task.scan_metrics is not None]
                scan_metrics = self.validate_input_scan(rules.vocabulary, baskets, bucket_metrics)
                manifest["rows"] = scan_metrics.to_manifest_rows()
            return JobResult(self.publish_run(writer, manifest))

    def _write_basket_lists(self, writer: RunWriter, rules: StoredRules) -> WriteResult[RecommendTaskMetrics]:
        dataset = self.open_dataset()
        schema = self._build_schema([*dataset.segment_schema, *dataset.key_schema], rules.vocabulary)
        buckets = self.read_baskets(rules)
        recommender = self._create_recommender(rules, schema)
        batches = buckets.map_partitions(recommender.recommend_for_baskets)
        with self.engine.enter_stage("Recommend"), dataset.check_unchanged_on_error():
            return writer.write_table(RECOMMENDATIONS_TABLE, LazyTable(batches, schema))

    def _write_item_lists(self, writer: RunWriter, rules: StoredRules) -> WriteResult[RecommendTaskMetrics]:
        vocabulary = rules.vocabulary
        key_fields = [*vocabulary.segments.schema, pa.field("given", vocabulary.items.type)]
        if vocabulary.labels is not None:
            key_fields.append(pa.field("given_label", vocabulary.labels.type))
        schema = self._build_schema(key_fields, vocabulary)
        recommender = self._create_recommender(rules, schema)

        seed_items = self._load_seed_items(vocabulary)
        list_count = seed_items.estimate_list_count()
        task_count = self.engine.choose_task_count(list_count * recommender.k, _MAX_TASK_RECOMMENDATIONS)
        logger.debug("Computing about %d item lists in %d tasks", list_count, task_count)
        batches = self.engine.create_tasks(task_count).map_partitions(
            partial(recommender.recommend_for_items, seed_items, task_count)
        )
        with self.engine.enter_stage("Recommend"):
            return writer.write_table(RECOMMENDATIONS_TABLE, LazyTable(batches, schema))

    @staticmethod
    def _build_schema(key_fields: list[pa.Field], vocabulary: Vocabulary) -> pa.Schema:
        return build_recommendations_schema(
            key_fields, vocabulary.items.type, is_labelled=vocabulary.labels is not None
        )

    def _create_recommender(self, rules: StoredRules, schema: pa.Schema) -> BatchRecommender:
        return BatchRecommender(
            rule_indexes=self.broadcast_rule_indexes(rules, fill=self.config.has_bestseller_fill),
            vocabulary=rules.vocabulary,
            k=rules.limit_list_length(self.section.k),
            column_names=schema.names,
        )

    def _load_seed_items(self, vocabulary: Vocabulary) -> SeedItems:
        config = self.seed_catalogue
        if config is None:
            return SeedItems.from_vocabulary(vocabulary)
        # With catalogue.level, the vocabulary holds groups, and says nothing of the item column's type.
        item_column_type = pa.string() if config.level else vocabulary.items.type
        catalogue = read_catalogue(self.engine, config, item_column_type, (), is_typed_text=False)
        items = cast_or_null(catalogue.items, vocabulary.items.type).drop_null()
        return SeedItems.from_catalogue(vocabulary, items, catalogue.labels)
