"""The steps that the mining jobs share with ``armspark.mine`` and ``armspark.ml``."""

import datetime
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from armspark.config.sections import ItemsetsConfig, LimitsConfig, RulesConfig, SonConfig
from armspark.engine.base import Engine, SideOutput
from armspark.inputs.log import TransactionDataset
from armspark.mining.miner import MiningResult, mine_itemsets
from armspark.results.ranking import TopRowCollector, get_default_measure
from armspark.store.schemas import validate_segment_names

SUMMARY_RULE_COUNT = 10


@dataclass(frozen=True)
class MiningParameters:
    """The sections of a configuration that control mining."""

    itemsets: ItemsetsConfig
    rules: RulesConfig | None = None
    limits: LimitsConfig = field(default_factory=LimitsConfig)
    son: SonConfig = field(default_factory=SonConfig)


def mine_dataset(
    engine: Engine,
    dataset: TransactionDataset,
    parameters: MiningParameters,
    check_days: Callable[[Mapping[datetime.date, int]], None] = lambda row_counts_by_day: None,
) -> MiningResult:
    """Verify that the dataset's columns suit the output tables, then count its frequent itemsets.

    Args:
        engine: The engine that ``dataset`` was opened on.
        dataset: The transactions.
        parameters: The thresholds and limits.
        check_days: Receives each day's row count after the scan and before the search. It may raise.

    Raises:
        LimitError: If there are more itemsets than ``parameters.limits`` or the memory allows.
    """
    validate_segment_names(
        dataset.segment_schema, dataset.config, parameters.rules, is_labelled=dataset.has_labels
    )
    return mine_itemsets(
        engine,
        dataset,
        parameters.itemsets,
        parameters.limits.max_itemsets,
        parameters.son.chunks,
        check_days,
        rules=parameters.rules,
    )


def append_top_rules(
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch | SideOutput[pa.RecordBatch]]:
    """Yield a task's batches of rules, then the best of them as side outputs.

    The summary is built from the side outputs, so the table is not read again. With customers, the best rules
    by lift are included, for the note on rules that few customers support.
    """
    collectors: dict[str, TopRowCollector] = {}
    for batch in batches:
        column_names = batch.schema.names
        ranking_measures = [get_default_measure(column_names)]
        if "antecedent_customers" in column_names:
            ranking_measures.append("lift")
        for measure in ranking_measures:
            if measure not in collectors:
                collectors[measure] = TopRowCollector(SUMMARY_RULE_COUNT, measure)
            collectors[measure].add_batch(batch)
        yield batch
    for collector in collectors.values():
        for top_rules in collector.to_table().to_batches():
            yield SideOutput(top_rules)
