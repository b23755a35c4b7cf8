"""The jobs, by name. To add one, register a loader here.

A loader imports its job only when it is called, because the command builds its parser from this registry on
every start, and importing a job takes longer than a small job runs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from armspark.errors import ConfigError, ErrorCode

if TYPE_CHECKING:
    from armspark.jobs.base import Job

JobLoader = Callable[[], "type[Job]"]


@dataclass(frozen=True)
class JobEntry:
    """What is known about a job without importing it.

    Attributes:
        description: One line for ``armspark --help``.
        load_class: Imports and returns the job's class.
        has_quality_checks: Whether the job takes ``--force``.
    """

    description: str
    load_class: JobLoader
    has_quality_checks: bool


JOBS: dict[str, JobEntry] = {}


def register_job(
    name: str, description: str, *, has_quality_checks: bool = False
) -> Callable[[JobLoader], JobLoader]:
    """Return a decorator that registers a loader under ``name``, which must equal the class's ``name``."""

    def register_loader(loader: JobLoader) -> JobLoader:
        JOBS[name] = JobEntry(description, loader, has_quality_checks)
        return loader

    return register_loader


def load_job_class(name: str) -> type[Job]:
    """Import and return the class of the job ``name``."""
    if name not in JOBS:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT,
            f"job: {name!r} is not a job.",
            hint=f"Choose one of {', '.join(JOBS)}.",
            setting="job",
            value=name,
        )
    return JOBS[name].load_class()


@register_job(
    "mine", "count the log's frequent itemsets, derive the rules and publish a run", has_quality_checks=True
)
def _load_mine_job() -> type[Job]:
    from armspark.jobs.mine import MineJob

    return MineJob


@register_job(
    "rules",
    "publish new rules from the latest run's itemsets, without reading the log",
    has_quality_checks=True,
)
def _load_rules_job() -> type[Job]:
    from armspark.jobs.rules import RulesJob

    return RulesJob


@register_job("recommend", "rank items for each basket of a second input")
def _load_recommend_job() -> type[Job]:
    from armspark.jobs.recommend import RecommendJob

    return RecommendJob


@register_job("evaluate", "test the latest rules on baskets that they were not mined from")
def _load_evaluate_job() -> type[Job]:
    from armspark.jobs.evaluate import EvaluateJob

    return EvaluateJob


@register_job("substitutes", "find the products that the same customers buy, but seldom together")
def _load_substitutes_job() -> type[Job]:
    from armspark.jobs.substitutes import SubstitutesJob

    return SubstitutesJob
