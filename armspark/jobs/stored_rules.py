"""The base class of ``recommend`` and ``evaluate``, which apply a published run's rules to other baskets."""

import datetime
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from armspark.arrow import find_matching_names
from armspark.baskets.assembly import pack_baskets, validate_scan
from armspark.config.sections import Config, EvaluateConfig, InputConfig, OutputConfig
from armspark.engine.base import Broadcast, Engine, Flow
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.inputs.log import TransactionDataset, open_dataset
from armspark.jobs.base import Job
from armspark.model.baskets import Baskets
from armspark.model.scan_metrics import ScanMetrics
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.counters import BasketCounters
from armspark.recommend.index import RuleIndex, build_rule_index
from armspark.recommend.stored import StoredRules, validate_bestseller_fill
from armspark.store.itemset_reader import load_vocabulary
from armspark.store.manifest import MiningManifest
from armspark.store.runs import Run
from armspark.text import format_list

_MAX_ITEMS_IN_NOTE = 5
_INHERITED_KEYS_HINT = "A key that it does not set comes from input."


class StoredRulesJob(Job[Config]):
    """A job that applies the rules of the latest run of ``output.path`` to the input of its own section."""

    def __init__(
        self, engine: Engine, config: Config, date: datetime.date | None = None, *, force: bool = False
    ) -> None:
        super().__init__(engine, config, date, force=force)
        self._source_run: Run[MiningManifest] | None = None

    @property
    @abstractmethod
    def section(self) -> EvaluateConfig:
        """The job's own section of the configuration."""

    @property
    def input_config(self) -> InputConfig:
        return self.section.input

    @property
    def output_config(self) -> OutputConfig:
        return OutputConfig(path=self.section.output, keep_runs=self.config.output.keep_runs)

    @property
    def excluded_items(self) -> tuple[str, ...]:
        """The items of ``recommend.exclude``, which neither job may recommend."""
        return self.config.recommend.exclude if self.config.recommend else ()

    def check_engine_support(self) -> None:
        self.engine.require_path_access(self.config.output.path, "output.path")
        super().check_engine_support()

    def create_dataset(self) -> TransactionDataset:
        config = self.config
        try:
            return open_dataset(
                self.engine,
                self.input_config,
                config.catalogue,
                self.date,
                config.itemsets.exclude,
                aggregates=[],
            )
        except InputError as error:
            hint = f"{error.hint}\nThis job reads {self.name}.input. {_INHERITED_KEYS_HINT}".lstrip()
            raise InputError(error.code, error.message, hint=hint, **error.fields) from error

    def open_source_run(self) -> Run[MiningManifest]:
        """Return the run whose rules are applied: the one that is the latest at the first call."""
        if self._source_run is None:
            self._source_run = self.open_mining_run(self.config.output.path)
        return self._source_run

    @contextmanager
    def open_stored_rules(self) -> Iterator[StoredRules]:
        """Load the source run's vocabulary, and yield its rules. Their broadcasts are released on exit."""
        with self.engine.enter_stage("Open the run"):
            run = self.open_source_run()
            vocabulary = load_vocabulary(run)
        if not run.manifest["rules"]:
            change = "a rules section" if run.has_only_itemsets else "a lower support or min_confidence"
            self.notes.append(f"The run has no rules. Mine again with {change}.")
        with closing(StoredRules(self.engine, run, vocabulary, self.section.by)) as rules:
            yield rules

    def broadcast_rule_indexes(self, rules: StoredRules, *, fill: bool) -> Broadcast[RuleIndex]:
        """Index ``rules`` without the excluded items, and with the best-sellers if ``fill`` is set.

        Raises:
            ConfigError: If ``fill`` is set, and the run has no counts of single items.
        """
        if fill:
            validate_bestseller_fill(rules.run)
        excluded_items = self.excluded_items
        matched_items = find_matching_names(excluded_items, rules.vocabulary.items)
        unmatched_items = [item for item in excluded_items if item not in matched_items]
        if unmatched_items:
            self.notes.append(
                "recommend.exclude: no frequent item matches "
                f"{format_list(unmatched_items, _MAX_ITEMS_IN_NOTE)}. The setting takes items, not labels."
            )
        build = partial(
            build_rule_index, fill=fill, level_names=rules.run.level_names, exclude=excluded_items
        )
        return rules.broadcast_shards(build)

    def read_baskets(self, rules: StoredRules) -> Flow[Baskets]:
        """Return the input's baskets, one bucket for each task. Pass the metrics to ``validate_input_scan``.

        Raises:
            ConfigError: If the input lacks the segments or the catalogue levels of ``rules``.
        """
        dataset = self.open_dataset()
        self._validate_segment_columns(rules, dataset)
        self._validate_catalogue_levels(rules.run, dataset)
        return pack_baskets(self.engine, dataset)

    def validate_input_scan(
        self, vocabulary: Vocabulary, counters: BasketCounters, bucket_metrics: Sequence[ScanMetrics]
    ) -> ScanMetrics:
        """Validate the scan of the input, and add notes on the segments and items that the run lacks.

        Args:
            vocabulary: The run's vocabulary.
            counters: The sum over all buckets.
            bucket_metrics: The scan metrics of each bucket.

        Returns:
            The sum of ``bucket_metrics``.

        Raises:
            InputError: If the input has no baskets, or fails the checks of ``validate_scan``.
        """
        scan_metrics, scan_notes = validate_scan(self.open_dataset(), bucket_metrics)
        if not counters.basket_count:
            raise InputError(
                ErrorCode.NO_BASKETS,
                " ".join([f"{self.name}.input has no baskets.", *scan_notes]),
                hint=f"Check its path, where and window. {_INHERITED_KEYS_HINT}",
                setting=f"{self.name}.input",
            )
        self.notes += scan_notes
        if counters.unknown_segment_basket_count:
            self.notes.append(
                "Baskets of segments in which the run found nothing frequent: "
                f"{counters.unknown_segment_basket_count:,}."
            )
        if len(vocabulary) and not counters.known_line_count:
            self.notes.append(
                f"No item of these baskets is among the run's, such as {vocabulary.items[0]}. "
                f"Check that {self.name}.input.item has the same identifiers, in the same format."
            )
        return scan_metrics

    def _validate_segment_columns(self, rules: StoredRules, dataset: TransactionDataset) -> None:
        """Segment columns are matched by position, so the input may rename them, but not reorder them."""
        mined_columns = rules.vocabulary.segments.schema.names
        if not mined_columns:
            return
        expected_names = [name.lower() for name in mined_columns]
        actual_names = [name.lower() for name in dataset.segment_schema.names]
        is_reordered = any(
            actual_name != expected_name and actual_name in expected_names
            for actual_name, expected_name in zip(actual_names, expected_names, strict=False)
        )
        if is_reordered or len(actual_names) != len(expected_names):
            setting = f"{self.name}.input.segment_by"
            raise ConfigError(
                ErrorCode.RUN_SETTINGS_MISMATCH,
                f"{rules.run.path} has rules for each {' and '.join(mined_columns)}, "
                "so each basket must have a segment too.",
                hint=f"Set {setting}: [{', '.join(mined_columns)}], in that order.",
                setting=setting,
                value=dataset.segment_schema.names,
                path=rules.run.path,
            )

    @staticmethod
    def _validate_catalogue_levels(run: Run[MiningManifest], dataset: TransactionDataset) -> None:
        # The first level is the item column, which may have another name in this catalogue.
        mined_levels = run.level_names[1:]
        input_levels = dataset.catalogue.level_names[1:]
        if set(mined_levels) != set(input_levels):
            raise ConfigError(
                ErrorCode.RUN_SETTINGS_MISMATCH,
                f"{run.path} was mined with other catalogue.levels, so these baskets would lack its groups.",
                hint=f"Set catalogue.levels: [{', '.join(mined_levels)}], or mine again.",
                setting="catalogue.levels",
                value=input_levels,
                path=run.path,
            )
