"""The ``evaluate`` job."""

import pyarrow as pa

from armspark.config.sections import EvaluateConfig
from armspark.engine.base import LazyTable
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.jobs.base import JobResult
from armspark.jobs.stored_rules import StoredRulesJob
from armspark.measures import MINED_MEASURE_NAMES
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.evaluation import EvaluationTotals, Evaluator, build_recount_shard
from armspark.recommend.overlap import describe_input_overlap, get_basket_sketch
from armspark.recommend.stored import NO_BESTSELLERS_REASON, StoredRules, has_bestsellers
from armspark.recommend.summary import EvaluationSummary, HeldRules, ItemCoverage
from armspark.recommend.trials import compute_item_coverage, estimate_hit_rate_gain, summarize_trials
from armspark.store.manifest import EvaluateManifest
from armspark.store.schemas import RULES_TABLE, SUMMARY_FILE, build_rules_schema


class EvaluateJob(StoredRulesJob):
    """Publishes, under ``evaluate.output``, how well a run's rules hold and predict on other baskets."""

    name = "evaluate"
    table_names = (RULES_TABLE,)

    @property
    def section(self) -> EvaluateConfig:
        return self.require_section(self.config.evaluate, "output: DIRECTORY")

    @property
    def is_per_item(self) -> bool:
        return self.section.per == "item"

    @property
    def has_bestseller_fill(self) -> bool:
        """Whether the evaluated lists are filled. The trials of ``per: basket`` test the rules alone."""
        return self.is_per_item and self.config.has_bestseller_fill

    def execute(self) -> JobResult[EvaluateManifest]:
        self._validate_source_run()
        with self.open_stored_rules() as rules, self.open_writer() as writer:
            buckets = self.read_baskets(rules)
            schema = self._build_schema(rules.vocabulary)
            evaluator = self._create_evaluator(rules, schema)
            batches = (
                buckets.map_partitions(evaluator.evaluate_baskets)
                .shuffle(len(evaluator.recount_shards))
                .map_partitions(evaluator.recount_rules)
            )
            with self.engine.enter_stage("Evaluate"), self.open_dataset().check_unchanged_on_error():
                task_metrics = writer.write_table(RULES_TABLE, LazyTable(batches, schema)).side_outputs

            totals = EvaluationTotals.from_tasks(task_metrics)
            scan_metrics = self.validate_input_scan(rules.vocabulary, totals.baskets, totals.scan_metrics)
            coverage = self._compute_coverage(evaluator, totals)
            self._require_trials(totals)
            overlap_note = describe_input_overlap(rules.run, self.input_config, self.date, totals.overlap)
            if overlap_note is not None:
                self.notes.insert(0, overlap_note)
            self.notes += self._describe_bestseller_trials(totals)

            summary = self._build_summary(rules, totals, coverage, has_overlap=overlap_note is not None)
            writer.write_json(SUMMARY_FILE, summary)
            manifest = EvaluateManifest(
                rules=rules.rule_count,
                mined_run=rules.run.redacted_path,
                rows=scan_metrics.to_manifest_rows(),
                baskets=totals.trial_basket_count,
                trials=totals.trial_count,
            )
            return JobResult(self.publish_run(writer, manifest))

    def _validate_source_run(self) -> None:
        run = self.open_source_run()
        if run.level_names:
            raise ConfigError(
                ErrorCode.CONFLICTING_SETTINGS,
                "evaluate cannot test a run with catalogue.levels: the groups of a hidden item would remain "
                "in the basket, and reveal it.",
                hint="Mine one level at a time, without levels or with catalogue.level, and evaluate that.",
                setting="catalogue.levels",
                value=run.level_names[1:],
                path=run.path,
            )

    @staticmethod
    def _build_schema(vocabulary: Vocabulary) -> pa.Schema:
        """Return the columns of a rules table, followed by the measures that the rules were mined with."""
        rules_schema = build_rules_schema(
            vocabulary.items.type, vocabulary.segments.schema, is_labelled=vocabulary.labels is not None
        )
        mined_fields = [pa.field(f"mined_{name}", pa.float64()) for name in MINED_MEASURE_NAMES]
        return pa.schema([*rules_schema, *mined_fields])

    def _create_evaluator(self, rules: StoredRules, schema: pa.Schema) -> Evaluator:
        catalogue_items = self.open_dataset().catalogue.items
        rule_indexes = self.broadcast_rule_indexes(rules, fill=self.has_bestseller_fill)
        recount_shards = rules.broadcast_shards(build_recount_shard)
        bestseller_indexes = None
        if has_bestsellers(rules.run):
            bestseller_indexes = rules.broadcast_bestseller_index(self.excluded_items)
        return Evaluator(
            rule_indexes=rule_indexes,
            recount_shards=recount_shards,
            vocabulary=rules.vocabulary,
            k=rules.limit_list_length(self.section.k),
            bestseller_indexes=bestseller_indexes,
            is_per_item=self.is_per_item,
            catalogue_items=catalogue_items if self.has_bestseller_fill else None,
            should_report_items=catalogue_items is None,
            min_confidence=rules.run.min_confidence,
            basket_sketch=get_basket_sketch(rules.run, self.input_config),
            column_names=schema.names,
        )

    def _compute_coverage(self, evaluator: Evaluator, totals: EvaluationTotals) -> ItemCoverage:
        """Return the coverage of the catalogue's items or, without a catalogue, of the baskets' items."""
        catalogue_items = self.open_dataset().catalogue.items
        return compute_item_coverage(
            totals.items if catalogue_items is None else catalogue_items,
            "baskets" if catalogue_items is None else "catalogue",
            evaluator.rule_indexes,
            evaluator.vocabulary,
            is_catalogue_filled=evaluator.catalogue_items is not None,
        )

    @staticmethod
    def _require_trials(totals: EvaluationTotals) -> None:
        if not totals.trial_count:
            basket_count = totals.baskets.basket_count
            raise InputError(
                ErrorCode.NO_TRIALS,
                f"None of the {basket_count:,} baskets of evaluate.input has two items, "
                "so there is nothing to hide and predict.",
                hint="Check that evaluate.input.basket has the same value for all lines of one purchase.",
                setting="evaluate.input",
                count=basket_count,
            )

    def _describe_bestseller_trials(self, totals: EvaluationTotals) -> list[str]:
        """Return a note if the best-sellers were not evaluated, or answered trials that the lists did not."""
        if not totals.bestseller_metrics:
            return [f"Best-sellers were not tried: the run {NO_BESTSELLERS_REASON}."]
        rule_answered_count = sum(metrics.answered_count for metrics in totals.rule_metrics)
        bestseller_answered_count = sum(metrics.answered_count for metrics in totals.bestseller_metrics)
        unanswered_count = bestseller_answered_count - rule_answered_count
        if self.is_per_item and unanswered_count > 0:
            return [
                f"Trials of an item without a list, which count as misses: {unanswered_count:,}. "
                "Best-sellers answer them. "
                "With recommend.fill: bestsellers, every item of a catalogue gets a list."
            ]
        return []

    def _build_summary(
        self, rules: StoredRules, totals: EvaluationTotals, coverage: ItemCoverage, *, has_overlap: bool
    ) -> EvaluationSummary:
        bestseller_scores = None
        gain = None
        if totals.bestseller_metrics:
            bestseller_scores = summarize_trials(totals.bestseller_metrics, totals.trial_count)
            gain = estimate_hit_rate_gain(totals.gain, totals.trial_basket_count, totals.trial_count)
        return EvaluationSummary(
            baskets=totals.trial_basket_count,
            trials=totals.trial_count,
            k=self.section.k,
            by=self.section.by,
            per=self.section.per,
            fill="bestsellers" if self.has_bestseller_fill else "none",
            rules=summarize_trials(totals.rule_metrics, totals.trial_count),
            bestsellers=bestseller_scores,
            gain=gain,
            held=HeldRules(
                rules=rules.rule_count,
                applicable=totals.held_rules.applicable_count,
                confident=totals.held_rules.confident_count,
                lift_above_1=totals.held_rules.lift_above_1_count,
            ),
            baskets_read=totals.baskets.basket_count,
            overlap=has_overlap,
            notes=self.notes,
            range=coverage,
        )
