"""The functions ``armspark.mine``, ``armspark.substitutes`` and ``armspark.run``."""

from __future__ import annotations

import datetime
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from armspark.api.frames import convert_table
from armspark.api.request import MiningRequest
from armspark.api.result import Result
from armspark.config.sections import (
    FramePairsConfig,
    ItemsetsConfig,
    LimitsConfig,
    RulesConfig,
    SonConfig,
    validate_mining_config,
    validate_substitutes_config,
)
from armspark.config.values import parse_date
from armspark.engine.base import LazyTable
from armspark.errors import redact_causes
from armspark.jobs.mining_steps import MiningParameters, mine_dataset
from armspark.jobs.registry import load_job_class
from armspark.jobs.runner import run_job
from armspark.mining.substitutes import find_substitutes
from armspark.store.runs import Run

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@redact_causes()
def mine(data: Any, *, date: str | datetime.date | None = None, **settings: Any) -> Result:
    """Count the frequent itemsets of a transaction log, and derive their rules.

    Example::

        result = armspark.mine(sales, basket="order", item="sku", min_support=0.01, min_confidence=0.5)

    Args:
        data: A DataFrame of Spark, pandas or Polars, an Arrow table, a path, or a list of paths.
        date: The last day of the data, as for ``--date``.
        **settings: The keys of the configuration's sections ``input``, ``itemsets``, ``rules``, ``limits``
            and ``son``, and the sections ``catalogue``, ``engine`` and ``spark`` themselves.

    Returns:
        The tables, in the library of ``data``. For a path they are Arrow tables.

    Raises:
        ConfigError: If a setting is unknown, missing or invalid.
        InputError: If ``data`` cannot be read as configured.
        LimitError: If the result is larger than ``max_itemsets``, ``max_rules`` or the memory allows.
    """
    request = MiningRequest(data, date, settings, (ItemsetsConfig, RulesConfig, LimitsConfig, SonConfig))
    has_rules = any(settings.get(key) is not None for key in RulesConfig.get_valid_keys())
    parameters = MiningParameters(
        itemsets=request.build_section(ItemsetsConfig),
        limits=request.build_section(LimitsConfig),
        rules=request.build_section(RulesConfig) if has_rules else None,
        son=request.build_section(SonConfig),
    )
    validate_mining_config(request.input_config, request.catalogue, parameters.itemsets, parameters.rules)
    with request.open_dataset(parameters.itemsets.exclude) as (engine, dataset):
        mining_result = mine_dataset(engine, dataset, parameters)
    return Result(request.choose_output_engine(engine), request.library, mining_result, parameters)


def substitutes(data: Any, *, date: str | datetime.date | None = None, **settings: Any) -> Any:
    """Find the pairs of products that the same customers buy, but seldom in one basket.

    The notes that the command would print are issued as warnings.

    Args:
        data: A DataFrame of Spark, pandas or Polars, an Arrow table, a path, or a list of paths.
        date: The last day of the data, as for ``--date``.
        **settings: The keys of the configuration's sections ``input`` and ``substitutes``, ``exclude``, and
            the sections ``catalogue``, ``engine`` and ``spark`` themselves.

    Returns:
        The table of pairs, in the library of ``data``.

    Raises:
        ConfigError: If a setting is unknown, missing or invalid.
        InputError: If ``data`` or the catalogue cannot be read as configured.
    """
    with redact_causes():
        request = MiningRequest(data, date, settings, (FramePairsConfig,))
        config = request.build_section(FramePairsConfig)
        validate_substitutes_config(request.input_config, request.catalogue)
        with (
            request.open_dataset(config.exclude, config.within) as (engine, dataset),
            find_substitutes(engine, dataset, config, config.exclude) as result,
        ):
            batches = result.table.batches.collect()
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    output_engine = request.choose_output_engine(engine)
    table = LazyTable(output_engine.create_tasks(1).map_partitions(lambda _: batches), result.table.schema)
    return convert_table(output_engine, table, request.library)


@redact_causes()
def run(
    spark: SparkSession | None,
    conf: str | os.PathLike[str],
    date: str | datetime.date | None = None,
    overrides: Sequence[str] = (),
    *,
    job: str = "mine",
    force: bool = False,
) -> Run:
    """Run a job as ``armspark JOB CONF`` does, without printing anything.

    Args:
        spark: The session to run on. With None, the engine is chosen as for the command.
        conf: The path of the YAML configuration.
        date: The last day of the data, as for ``--date``.
        overrides: Settings of the form ``section.key=value``, as for ``--set``.
        job: ``mine``, ``rules``, ``recommend``, ``evaluate`` or ``substitutes``.
        force: Publish even if a quality check fails.

    Returns:
        The published run, with its ``path`` and ``manifest``.

    Raises:
        ConfigError: If the configuration is invalid.
        InputError: If the input cannot be read as configured.
        LimitError: If the result is larger than ``limits`` or the memory allows.
        CheckError: If a quality check fails, unless ``force`` is set.
    """
    job_class = load_job_class(job)
    config = job_class.load_config(conf, overrides)
    run_date = None if date is None else parse_date(date)
    return run_job(job_class, config, run_date, force=force, session=spark).run
