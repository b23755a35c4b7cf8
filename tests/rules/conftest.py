import pytest

from armspark.config.sections import RulesConfig
from armspark.rules.output_tables import derive_output_tables
from tests.support.itemsets import build_itemsets


@pytest.fixture
def derive_tables(engine):
    """A function that returns the ``OutputTables`` of its segments. They are closed after the test."""
    open_tables = []

    def derive_open_tables(*segments, keep="all", max_rules=10**9, **rules_settings):
        config = RulesConfig(**rules_settings)
        tables = derive_output_tables(engine, build_itemsets(*segments), keep, config, max_rules)
        open_tables.append(tables)
        return tables

    yield derive_open_tables
    for tables in open_tables:
        tables.close()


@pytest.fixture
def multiple_tasks(tune_engine):
    """Split even the smallest input into several tasks."""
    tune_engine(min_task_lines=1)
