"""The type of each job's ``manifest.json``. docs/tables.md describes the keys.

Manifests are ``TypedDict``s because users read them as dictionaries, as in ``run.manifest["rules"]``.
"""

from typing import Any, NotRequired, TypedDict

FORMAT_VERSION = 1


class Manifest(TypedDict, total=False):
    """The keys that every job has. The job runner and the run writer add them when a run is published."""

    format_version: int
    date: str
    job: str  # absent for mine and rules, which share an output directory
    engine: str
    application: list[Any]  # YARN's application id and attempt number, in cluster mode
    settings: dict[str, Any]  # redacted
    versions: dict[str, str]
    stages: dict[str, float]  # seconds by stage name
    notes: list[str]
    finished: str


class SegmentStatistics(TypedDict):
    values: dict[str, Any]
    baskets: int
    min_count: int
    itemsets: int
    skipped: bool


class InputFileSummary(TypedDict):
    """The number of input files, and the first and last by name, relative to their common directory."""

    count: int
    first: str
    last: str


class DatasetSummary(TypedDict):
    """What the scan of the input found."""

    baskets: int
    rows: dict[str, int]
    segments: list[SegmentStatistics]
    time_zone: str


class MiningStatistics(DatasetSummary):
    """What mining found. A run of ``rules`` copies these keys from the run whose itemsets it reads."""

    min_count: int | None  # None with segments, which each have their own
    chunks: int
    candidates: int
    basket_sketch: list[int]
    files: NotRequired[InputFileSummary]
    rows_by_day: NotRequired[dict[str, int]]  # with input.window
    sums: NotRequired[dict[str, Any]]  # the fields of the AggregateSpec, if there are aggregates


class PreviousRunComparison(TypedDict):
    """The run that precedes this one, and how this one differs from it."""

    run: str
    date: str
    counts: dict[str, int]  # the previous run's baskets, itemsets and rules
    change: dict[str, int]  # this run's counts minus those
    changed_settings: list[str]


class MiningManifest(Manifest, MiningStatistics):
    """The manifest of ``mine`` and ``rules``."""

    itemsets: int
    rules: int
    trend: NotRequired[int]
    previous: NotRequired[PreviousRunComparison]
    itemsets_from: NotRequired[str]  # rules only: the name of the run whose itemsets were read
    mined: NotRequired[str]  # rules only: when the run that counted the itemsets finished


class RecommendManifest(Manifest):
    rules: int
    mined_run: str
    recommendations: int
    baskets: int  # or items, with recommend.per: item
    answered: int
    filled: int
    rows: NotRequired[dict[str, int]]  # with recommend.per: basket


class EvaluateManifest(Manifest):
    rules: int
    mined_run: str
    rows: dict[str, int]
    baskets: int
    trials: int


class SubstitutesManifest(Manifest, DatasetSummary):
    substitutes: int


class ModelManifest(Manifest):
    """The manifest of the run inside a saved ``FPGrowthModel``."""

    baskets: int
    min_count: int
    itemsets: int
