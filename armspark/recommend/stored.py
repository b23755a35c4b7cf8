"""Read a published run's rules, together with the measure that ranks them.

The imports inside functions keep the start-up of ``armspark.load(...).recommend`` short.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from armspark.engine.base import Broadcast, Engine, Flow
from armspark.errors import ConfigError, ErrorCode, InputError
from armspark.io.file_system import escape_glob
from armspark.measures import COUNT_BASED_MEASURE_NAMES
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.index import RuleIndex, build_rule_index
from armspark.recommend.shards import EMPTY_RULE_BATCH, RuleShard, broadcast_shards
from armspark.store.itemset_reader import load_itemsets
from armspark.store.manifest import MiningManifest
from armspark.store.runs import Run
from armspark.store.schemas import RULE_COUNT_COLUMNS, RULE_SIDES, RULES_TABLE, get_segment_columns
from armspark.text import REDACTED, redact_credentials

if TYPE_CHECKING:
    from armspark.config.sections import RulesConfig

logger = logging.getLogger(__name__)

T = TypeVar("T")

NO_BESTSELLERS_REASON = "keeps only maximal itemsets, which do not give the count of each item"

# The keys of rules.antecedent and rules.consequent that list items.
_ITEM_CONSTRAINT_KEYS = ("any_of", "only", "none_of")


class StoredRules:
    """The rules of a published run, for a job to broadcast. ``close`` releases everything that was broadcast.

    Args:
        engine: The job's engine.
        run: A run of ``mine`` or ``rules``.
        vocabulary: The run's vocabulary.
        measure_name: The measure that ranks the rules.
    """

    def __init__(
        self, engine: Engine, run: Run[MiningManifest], vocabulary: Vocabulary, measure_name: str
    ) -> None:
        self.run = run
        self.vocabulary = vocabulary
        self._engine = engine
        self._measure_name = measure_name
        self._cleanup = ExitStack()
        self._rule_batches: Flow[pa.RecordBatch] | None = None

    @property
    def rule_count(self) -> int:
        return self.run.manifest["rules"]

    def limit_list_length(self, k: int) -> int:
        """Return ``k``, capped at the number of items. No list is longer, so more would only waste memory."""
        return max(1, min(k, len(self.vocabulary.items)))

    def broadcast_shards(self, build: Callable[[RuleShard], T]) -> Broadcast[T]:
        """Partition the rules into shards, and broadcast what ``build`` returns for each."""
        engine = self._engine
        with engine.enter_stage("Index the rules"):
            if self._rule_batches is None:
                self._rule_batches = read_rules_with_measure(
                    engine, self.run, self._measure_name, self._cleanup
                )
            shards = broadcast_shards(
                engine, self.vocabulary, self._rule_batches, self.rule_count, self._measure_name, build
            )
        return self._cleanup.enter_context(closing(shards))

    def broadcast_bestseller_index(self, exclude: Sequence[str]) -> Broadcast[RuleIndex]:
        """Broadcast an index without rules, which recommends the best-sellers that are not in ``exclude``."""
        index = build_rule_index(RuleShard(self.vocabulary, EMPTY_RULE_BATCH), fill=True, exclude=exclude)
        return self._cleanup.enter_context(closing(self._engine.broadcast([index])))

    def close(self) -> None:
        self._cleanup.close()


def has_bestsellers(run: Run[MiningManifest]) -> bool:
    """Return whether ``run`` stores the count of each frequent item, which ranks the best-sellers."""
    return run.keep_mode != "maximal"


def validate_bestseller_fill(run: Run[MiningManifest]) -> None:
    """Raise ``ConfigError`` if lists cannot be filled with the best-sellers of ``run``."""
    if not has_bestsellers(run):
        raise ConfigError(
            ErrorCode.ALL_ITEMSETS_REQUIRED,
            f"recommend.fill: {run.path} {NO_BESTSELLERS_REASON}.",
            hint="Mine again with itemsets.keep: all or closed, or set fill: none.",
            setting="recommend.fill",
            value="bestsellers",
            path=run.path,
        )


def read_rules_with_measure(
    engine: Engine, run: Run[MiningManifest], measure_name: str, cleanup: ExitStack
) -> Flow[pa.RecordBatch]:
    """Return a run's rules, with the columns that ``encode_rules`` needs.

    Args:
        engine: Reads the table: in one task if the rules fit in one shard, and otherwise in many.
        run: A run of ``mine`` or ``rules``.
        measure_name: The measure that ranks the rules. If it is neither stored nor determined by a rule's
            counts, the rules are derived again from the run's itemsets.
        cleanup: The result is valid until this is closed.

    Raises:
        InputError: If the measure is not stored, and the rules cannot be derived again.
    """
    table = run.open_table(RULES_TABLE)
    if not table.row_count:
        return engine.create_tasks(1).map_partitions(lambda _: ())

    column_names = [*get_segment_columns(table.schema.names), *RULE_SIDES, *RULE_COUNT_COLUMNS]
    if measure_name not in COUNT_BASED_MEASURE_NAMES:
        if measure_name not in table.schema.names:
            return _derive_rules_with_measure(engine, run, measure_name, cleanup)
        column_names.append(measure_name)

    if run.manifest["rules"] <= engine.tuning.max_shard_rules:
        logger.debug("Reading the rules of %s in one task", run.redacted_path)
        return engine.create_tasks(1).map_partitions(lambda _: table.iter_batches(column_names))
    logger.debug("Reading the rules of %s in parallel", run.redacted_path)
    return _read_table_in_parallel(engine, run.table_path(RULES_TABLE), column_names)


def _read_table_in_parallel(engine: Engine, path: str, column_names: list[str]) -> Flow[pa.RecordBatch]:
    from armspark.config.sections import SourceConfig
    from armspark.inputs.opening import open_source
    from armspark.inputs.roles import ColumnBinding
    from armspark.inputs.selection import select_columns

    source, _ = open_source(engine, SourceConfig(path=(escape_glob(path),)), "output", column_names)
    bindings = [ColumnBinding(f"column_{index}", name, "", name) for index, name in enumerate(column_names)]
    table = select_columns(engine, source, bindings)
    return table.batches.map_partitions(
        lambda batches: (batch.rename_columns(column_names) for batch in batches)
    )


def _derive_rules_with_measure(
    engine: Engine, run: Run[MiningManifest], measure_name: str, cleanup: ExitStack
) -> Flow[pa.RecordBatch]:
    """Generate the run's rules again from its itemsets, with the additional column ``measure_name``."""
    from armspark.rules.output_tables import derive_output_tables

    if run.keep_mode != "all":
        raise InputError(
            ErrorCode.MEASURE_UNAVAILABLE,
            f"{run.path} has no column {measure_name}. Computing it needs all itemsets, "
            f"and the run keeps only the {run.keep_mode} ones.",
            hint=f"Mine again with rules.measures: [{measure_name}], or rank by another measure.",
            measure=measure_name,
            path=run.path,
        )
    logger.debug("Deriving the rules of %s again, to compute %s", run.redacted_path, measure_name)
    itemsets = load_itemsets(run)
    rules_config = _restore_rules_config(run, measure_name, itemsets.vocabulary.items)
    max_rule_count = max(1, run.manifest["rules"])
    tables = derive_output_tables(engine, itemsets, "all", rules_config, max_rule_count)
    return cleanup.enter_context(closing(tables)).rules.batches


def _restore_rules_config(run: Run[MiningManifest], measure_name: str, items: pa.Array) -> RulesConfig:
    """Return the settings that select the run's rules, with ``measure_name`` as the only extra measure.

    The manifest's settings are redacted. Of the ``rules`` section, that can change only the names of items.

    Raises:
        InputError: If a constraint may have named one of the frequent ``items`` before it was redacted.
    """
    from armspark.config.sections import RulesConfig

    # As in YAML, a number in a manifest means the decimal that is written there, so it is passed as text.
    settings = json.loads(json.dumps(run.manifest["settings"]["rules"]), parse_float=str)
    settings["measures"] = [measure_name]
    rules_config = RulesConfig(**settings)

    for side in RULE_SIDES:
        for key in _ITEM_CONSTRAINT_KEYS:
            item_names = getattr(getattr(rules_config, side), key) or ()
            redacted_name = _find_redacted_item_name(item_names, items)
            if redacted_name is not None:
                setting = f"rules.{side}.{key}"
                raise InputError(
                    ErrorCode.MEASURE_UNAVAILABLE,
                    f"{run.path} has no column {measure_name}, and its rules cannot be derived again: "
                    f"the manifest stores an item of {setting} only in redacted form, as {redacted_name!r}.",
                    hint=f"Run armspark rules with rules.measures: [{measure_name}], "
                    "or rank by another measure.",
                    setting=setting,
                    value=redacted_name,
                    measure=measure_name,
                    path=run.path,
                )
    return rules_config


def _find_redacted_item_name(item_names: Sequence[str], items: pa.Array) -> str | None:
    """Return the first of ``item_names`` that is the redacted form of one of ``items``, such as of a URL.

    Any other name is either unchanged, or matched none of ``items`` before it was redacted too.
    """
    suspect_names = [name for name in item_names if REDACTED in name]
    if not suspect_names:
        return None
    redacted_texts = set()
    for text in map(str, items.to_pylist()):
        redacted_text = redact_credentials(text)
        if redacted_text != text:
            redacted_texts.add(redacted_text)
    return next((name for name in suspect_names if name in redacted_texts), None)
