"""Mine small logs through the public entry points, on a test's engine."""

import pyarrow as pa
import yaml

import armspark
from tests.support import oracle
from tests.support.engines import get_session, use_engine

LINE_COLUMNS = {"basket": pa.int64(), "item": pa.string()}


def parse_baskets(text):
    """Parse baskets of one-letter items: ``"ab x2, c"`` is ``[["a", "b"], ["a", "b"], ["c"]]``."""
    baskets = []
    for entry in text.split(","):
        items, _, repeat_count = entry.strip().partition(" x")
        baskets += [list(items) for _ in range(int(repeat_count or 1))]
    return baskets


def to_lines(baskets):
    """Return a ``(basket number, item)`` row for each item. An empty basket has one row, with None."""
    return [(key, item) for key, basket in enumerate(baskets) for item in basket or [None]]


def build_frame(engine, rows, partition_count=2, columns=LINE_COLUMNS):
    """Return ``rows`` as an Arrow table for the embedded engine, and as a DataFrame for Spark."""
    schema = pa.schema(columns)
    session = get_session(engine)
    if session is None:
        return pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in rows], schema)

    from armspark.engine.spark.internals import to_spark_schema

    frame = session.createDataFrame(rows, to_spark_schema(schema))
    return frame.repartition(partition_count) if partition_count > 2 else frame.coalesce(partition_count)


def to_rows(frame):
    """Return an Arrow table or a Spark DataFrame as a list of dictionaries."""
    if isinstance(frame, pa.Table):
        return frame.to_pylist()
    return [row.asDict(recursive=True) for row in frame.collect()]


def mine_frame(engine, frame, **settings):
    """Call ``armspark.mine`` on ``engine``. Without ``layout``, the columns default to ``LINE_COLUMNS``."""
    if "layout" not in settings:
        settings = {"basket": "basket", "item": "item"} | settings
    with use_engine(engine):
        return armspark.mine(frame, **settings)


def collect_counts(result):
    """Close ``result``, and return its sorted itemsets and rules with their counts.

    An itemset is ``(items, freq)``, and a rule ``(antecedent, consequent, freq, antecedent_freq)``.
    """
    with result:
        itemset_rows = to_rows(result.itemsets)
        rule_rows = to_rows(result.rules)
    itemsets = [(tuple(row["items"]), row["freq"]) for row in itemset_rows]
    rules = [
        (tuple(row["antecedent"]), tuple(row["consequent"]), row["freq"], row["antecedent_freq"])
        for row in rule_rows
    ]
    return sorted(itemsets), sorted(rules)


def mine_counts(engine, baskets, partition_count=2, **settings):
    """Mine lists of items, and return what ``collect_counts`` does."""
    frame = build_frame(engine, to_lines(baskets), partition_count)
    return collect_counts(mine_frame(engine, frame, **settings))


def compute_expected_counts(baskets, **settings):
    """Return what ``mine_counts`` must, by brute force."""
    expected = oracle.mine_baskets(baskets, **settings)
    rules = [(*sides, rule.freq, rule.antecedent_freq) for sides, rule in expected.rules.items()]
    return sorted(expected.itemsets.items()), sorted(rules)


def write_config(directory, config, name="conf.yaml"):
    """Write the dictionary ``config`` as YAML, and return the file's path."""
    path = directory / name
    path.write_text(yaml.safe_dump(config))
    return path


def run_job(engine, config_path, *overrides, job="mine", date=None, force=False):
    """Call ``armspark.run`` on ``engine``, and return the published run."""
    with use_engine(engine):
        return armspark.run(get_session(engine), config_path, date, overrides, job=job, force=force)
