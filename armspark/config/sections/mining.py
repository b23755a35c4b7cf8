"""The sections that control mining: ``itemsets``, ``rules``, ``limits`` and ``son``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from armspark.config import values
from armspark.config.sections.base import ConfigSection, MissingKeysError
from armspark.config.sections.inputs import BasketsConfig, CatalogueConfig
from armspark.config.values import make_choice_validator
from armspark.errors import ConfigError, ErrorCode
from armspark.measures import get_measure


class ItemsetsConfig(ConfigSection):
    """``itemsets``: which itemsets are frequent. It needs at least one threshold, and the highest applies.

    Attributes:
        min_support: The minimum proportion of baskets that contain an itemset.
        min_count: The minimum number of baskets that contain it.
        min_customers: The minimum number of customers who bought it in one basket.
        top_k: Use the highest count that leaves at least this many itemsets of two or more items.
        max_length: The maximum number of items in an itemset.
        exclude: Items that are not mined. Their baskets still count.
        keep: Which itemsets the itemsets table holds. Rules are derived from all.
    """

    min_support: values.Support = None
    min_count: values.MinCount = None
    min_customers: values.OptionalCount = None
    top_k: values.OptionalCount = None
    max_length: values.OptionalCount = None
    exclude: values.Items = ()
    keep: Annotated[str, make_choice_validator("all", "closed", "maximal")] = "all"

    @model_validator(mode="after")
    def _validate_thresholds(self) -> ItemsetsConfig:
        if not (self.min_support or self.min_count or self.top_k or self.min_customers):
            raise MissingKeysError(
                "set min_support (such as 0.01), min_count (such as 10) or top_k (such as 1000).",
                missing_keys=["min_support", "min_count", "top_k"],
            )
        if self.top_k and self.max_length == 1:
            raise ValueError("top_k counts itemsets of two or more items, so max_length must be at least 2.")
        return self


class SideConfig(ConfigSection):
    """``rules.antecedent`` or ``rules.consequent``: constraints on that side. None sets no constraint.

    Attributes:
        any_of: The side contains at least one of these items.
        only: It contains no other items.
        none_of: It contains none of these items.
        level: It contains only items of this level of ``catalogue.levels``.
    """

    any_of: values.Items | None = None
    only: values.Items | None = None
    none_of: values.Items = ()
    level: values.NonBlankString | None = None


class SignificanceConfig(ConfigSection):
    """``rules.significance``: keep only the rules that pass Fisher's exact test.

    Attributes:
        alpha: The maximum p-value.
        adjust: The correction for multiple tests.
    """

    alpha: values.PositiveProportion
    adjust: Annotated[str, make_choice_validator("bonferroni", "none")] = "bonferroni"


class TopConfig(ConfigSection):
    """``rules.top``: keep only the best rules.

    Attributes:
        k: The number of rules to keep.
        by: The measure that ranks them.
        per: Keep ``k`` for each antecedent or each consequent. None keeps ``k`` in total.
    """

    k: values.Count
    by: values.Measure = "lift"
    per: Annotated[str, make_choice_validator("antecedent", "consequent")] | None = None


def _parse_none_keyword(value: Any) -> Any:
    return None if value == "none" else value


class RulesConfig(ConfigSection):
    """``rules``: which rules are derived, and their columns.

    Attributes:
        min_confidence: The minimum confidence, from 0 to 1.
        max_consequent_length: The maximum number of items in a consequent.
        antecedent: Constraints on the antecedent.
        consequent: Constraints on the consequent.
        min: Lower bounds by measure.
        max: Upper bounds by measure.
        measures: Additional columns of the rules table.
        drop_redundant: Drop a rule if a subset of its antecedent gives at least the same confidence.
        significance: The significance test. The value ``none`` disables it.
        top: Keep only the best rules.
    """

    min_confidence: values.Proportion
    max_consequent_length: values.OptionalCount = None
    antecedent: SideConfig = Field(default_factory=SideConfig)
    consequent: SideConfig = Field(default_factory=SideConfig)
    min: dict[values.Measure, values.Number] = Field(default_factory=dict)
    max: dict[values.Measure, values.Number] = Field(default_factory=dict)
    measures: values.Measures = ()
    drop_redundant: bool = False
    significance: Annotated[SignificanceConfig | None, BeforeValidator(_parse_none_keyword)] = None
    top: TopConfig | None = None

    @property
    def selection_measures(self) -> list[str]:
        """The distinct measures that filter or rank the rules."""
        measures = [*self.min, *self.max]
        if self.top:
            measures.append(self.top.by)
        return list(dict.fromkeys(measures))

    @property
    def referenced_measures(self) -> list[str]:
        """``selection_measures``, followed by ``measures``. A name can be in both."""
        return [*self.selection_measures, *self.measures]

    def validate_levels(self, level_names: Sequence[str]) -> None:
        """Raise a ``ConfigError`` if a side's ``level`` is not in ``level_names``, ignoring case."""
        lowercase_names = {name.lower() for name in level_names}
        for side_name, side in (("antecedent", self.antecedent), ("consequent", self.consequent)):
            if not side.level or side.level.lower() in lowercase_names:
                continue
            setting = f"rules.{side_name}.level"
            hint = (
                f"Set it to one of {', '.join(level_names)}."
                if level_names
                else "Mine with catalogue.levels."
            )
            raise ConfigError(
                ErrorCode.UNKNOWN_LEVEL,
                f"{setting}: there is no level {side.level}.",
                hint=hint,
                setting=setting,
                value=side.level,
            )


class LimitsConfig(ConfigSection):
    """``limits``: a job whose result would be larger fails before it writes a table.

    Attributes:
        max_itemsets: The maximum number of frequent itemsets in all segments, and of rows in a trend.
        max_rules: The maximum number of rules, after the filters.
    """

    max_itemsets: values.Count = 50_000_000
    max_rules: values.Count = 500_000_000


class SonConfig(ConfigSection):
    """``son``: tuning of the SON algorithm. It never changes the result.

    Attributes:
        chunks: The number of chunks that the baskets are split into. By default the planner chooses it.
    """

    chunks: values.OptionalCount = None


def validate_mining_config(
    baskets: BasketsConfig,
    catalogue: CatalogueConfig | None,
    itemsets: ItemsetsConfig,
    rules: RulesConfig | None,
) -> None:
    """Check that what ``itemsets`` and ``rules`` refer to is configured in ``baskets`` and ``catalogue``.

    Raises:
        ConfigError: If a measure or a threshold needs an unset key of ``input``, or a level is unknown.
    """
    if rules:
        for measure in rules.referenced_measures:
            if input_key := get_measure(measure).input_key:
                _require_input_key(baskets, input_key, required_by=measure)
    if itemsets.min_customers:
        _require_input_key(baskets, "customer", required_by="itemsets.min_customers")
    if rules:
        rules.validate_levels(catalogue.level_names if catalogue else ())


def _require_input_key(baskets: BasketsConfig, key: str, required_by: str) -> None:
    if not getattr(baskets, key):
        raise ConfigError(
            ErrorCode.MISSING_SETTING,
            f"{required_by} needs input.{key}.",
            hint=f"Set input.{key} to the column that holds each line's {key}.",
            setting=f"input.{key}",
            required_by=required_by,
        )
