"""The top level of a configuration, and the settings that one section inherits from another."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from armspark.config import values
from armspark.config.sections.base import ConfigSection
from armspark.config.sections.inputs import CatalogueConfig, InputConfig
from armspark.config.sections.jobs import (
    ChecksConfig,
    EvaluateConfig,
    OutputConfig,
    RecommendConfig,
    SubstitutesConfig,
    validate_substitutes_config,
)
from armspark.config.sections.mining import (
    ItemsetsConfig,
    LimitsConfig,
    RulesConfig,
    SonConfig,
    validate_mining_config,
)
from armspark.errors import ConfigError, ErrorCode

# The sections whose ``input`` inherits from the top-level one.
JOBS_WITH_INPUT = ("recommend", "evaluate")

_REQUIRED_SECTIONS = ("input", "itemsets", "output")


class MiningConfig(ConfigSection):
    """The top-level keys that ``armspark.mine`` takes unchanged as keywords. ``JobConfig`` describes them."""

    engine: values.EngineName = "auto"
    catalogue: CatalogueConfig | None = None
    spark: dict[str, values.SparkValue] = Field(default_factory=dict)


class JobConfig(ConfigSection):
    """The settings that every job has. ``substitutes`` needs no others.

    Attributes:
        engine: ``auto``, ``embedded`` or ``spark``.
        input: The transactions.
        catalogue: The table of products.
        substitutes: The settings of the ``substitutes`` job.
        spark: Spark settings by their full names. The values may be secrets.
    """

    engine: values.EngineName = "auto"
    input: InputConfig
    catalogue: CatalogueConfig | None = None
    substitutes: SubstitutesConfig | None = None
    spark: dict[str, values.SparkValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_substitutes(self) -> JobConfig:
        if self.substitutes:
            validate_substitutes_config(self.input, self.catalogue)
        return self


class Config(JobConfig):
    """A complete configuration. Without ``rules``, the rules table is empty."""

    itemsets: ItemsetsConfig
    rules: RulesConfig | None = None
    output: OutputConfig
    recommend: RecommendConfig | None = None
    evaluate: EvaluateConfig | None = None
    checks: ChecksConfig = Field(default_factory=ChecksConfig)
    limits: LimitsConfig = Field(default_factory=LimitsConfig)
    son: SonConfig = Field(default_factory=SonConfig)

    @property
    def has_bestseller_fill(self) -> bool:
        """Whether ``recommend`` pads its lists with best-sellers."""
        return self.recommend is not None and self.recommend.fill == "bestsellers"

    @model_validator(mode="before")
    @classmethod
    def _complete_sections(cls, settings: Any) -> Any:
        """Add the required sections that are absent, and the settings that the jobs inherit."""
        if not isinstance(settings, Mapping):
            return settings
        sections = dict(settings)
        for name in _REQUIRED_SECTIONS:
            # An absent section becomes an empty one, so that the error names the keys to add.
            sections[name] = settings.get(name) or {}

        for job_name in JOBS_WITH_INPUT:
            job_section = sections.get(job_name)
            if isinstance(job_section, Mapping):
                job_input = _merge_job_input(sections["input"], job_section.get("input") or {})
                sections[job_name] = {**job_section, "input": job_input}

        recommend = sections.get("recommend")
        evaluate = sections.get("evaluate")
        if isinstance(recommend, Mapping) and isinstance(evaluate, Mapping):
            sections["evaluate"] = _apply_item_list_defaults(evaluate, recommend)
        return sections

    @model_validator(mode="after")
    def _validate_across_sections(self) -> Config:
        self._validate_output_directories()
        validate_mining_config(self.input, self.catalogue, self.itemsets, self.rules)
        return self

    def _validate_output_directories(self) -> None:
        """Raise a ``ConfigError`` if two jobs have the same output directory."""
        settings_by_directory = {Path(self.output.path).resolve(): "output.path"}
        jobs = {"recommend": self.recommend, "evaluate": self.evaluate, "substitutes": self.substitutes}
        for job_name, job in jobs.items():
            if job is None:
                continue
            setting = f"{job_name}.output"
            directory = Path(job.output).resolve()
            if directory in settings_by_directory:
                other_setting = settings_by_directory[directory]
                raise ConfigError(
                    ErrorCode.CONFLICTING_SETTINGS,
                    f"{setting}: {job.output} is the same directory as {other_setting}.",
                    hint="Set a different output directory for each job.",
                    setting=setting,
                    settings=[setting, other_setting],
                    value=job.output,
                )
            settings_by_directory[directory] = setting


def _merge_job_input(top_level_input: Any, job_input: Any) -> Any:
    """Return the unvalidated top-level ``input``, with the keys of a job's ``input`` overriding it."""
    if not (isinstance(top_level_input, Mapping) and isinstance(job_input, Mapping)):
        return job_input
    merged_input = dict(top_level_input)
    if job_input.get("path") or job_input.get("table"):
        merged_input.update(path=None, table=None)
    # A key that describes one layout is not inherited by another, where it would be an error.
    if "layout" in job_input or "item" in job_input:
        merged_input.update(header=None, skip_columns=None)
    if job_input.get("layout", "baskets") != "baskets":
        merged_input["item_separator"] = None
    merged_input.update(job_input)
    merged_input["value"] = None  # these jobs do not read values
    return merged_input


def _apply_item_list_defaults(evaluate: Mapping[str, Any], recommend: Mapping[str, Any]) -> Mapping[str, Any]:
    """With ``per: item``, default ``evaluate`` to scoring the lists that ``recommend`` writes."""
    per = evaluate.get("per") or recommend.get("per")
    if str(per).lower() != "item":
        return evaluate
    inherited_settings = {"per": "item", "k": recommend.get("k"), "by": recommend.get("by")}
    explicit_settings = {key: value for key, value in evaluate.items() if value is not None}
    return inherited_settings | explicit_settings
