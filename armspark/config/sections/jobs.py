"""The sections for publishing a run, and those of the jobs other than ``mine`` and ``rules``."""

from decimal import Decimal
from typing import Annotated

from armspark.config import values
from armspark.config.sections.base import ConfigSection
from armspark.config.sections.inputs import BasketsConfig, CatalogueConfig, InputConfig
from armspark.config.values import make_choice_validator
from armspark.errors import ConfigError, ErrorCode


class OutputConfig(ConfigSection):
    """``output``: where ``mine`` and ``rules`` publish.

    Attributes:
        path: The output directory, which holds ``runs/``.
        table: Also publish ``<table>_itemsets`` and ``<table>_rules`` in Spark's catalog.
        keep_runs: Delete the older runs beyond this number. None keeps all.
    """

    path: values.NonBlankString
    table: values.TableName | None = None
    keep_runs: values.OptionalCount = None


class ChecksConfig(ConfigSection):
    """``checks``: the quality checks that a run must pass to be published. 0 disables a check.

    Attributes:
        last_day: The minimum row count of the window's last day, as a proportion of the usual count.
        rules: The minimum rule count, as a proportion of the usual count.
    """

    last_day: values.Proportion = Decimal("0.25")
    rules: values.Proportion = Decimal("0.1")


class EvaluateConfig(ConfigSection):
    """``evaluate``: score the rules on other baskets.

    Attributes:
        input: The top-level ``input``, with the keys of the job's ``input`` overriding it.
        k: The maximum number of items in a list.
        by: The measure that ranks the items.
        per: Whether there is a list for each basket or for each item.
        output: The output directory of this job.
    """

    input: InputConfig
    k: values.Count = 10
    by: values.Measure = "confidence"
    per: Annotated[str, make_choice_validator("basket", "item")] = "basket"
    output: values.NonBlankString


class RecommendConfig(EvaluateConfig):
    """``recommend``: write lists of recommended items. It also has the keys of ``evaluate``.

    Attributes:
        fill: ``bestsellers`` pads each list to ``k`` items.
        exclude: Items that are never recommended, also in ``evaluate``.
    """

    fill: Annotated[str, make_choice_validator("none", "bestsellers")] = "none"
    exclude: values.Items = ()


class PairsConfig(ConfigSection):
    """The keys of ``substitutes`` that say which pairs of items are substitutes.

    Attributes:
        within: The catalogue column whose value both items must share.
        min_expected: The minimum number of baskets that would contain both if they were independent.
        max_ratio: The maximum ratio of the baskets that contain both to that number.
        min_customers: The minimum number of customers who bought both, at any time.
    """

    within: values.NonBlankString
    min_expected: values.NonNegativeNumber = Decimal(10)
    max_ratio: values.NonNegativeNumber = Decimal("0.5")
    min_customers: values.Count = 10


class FramePairsConfig(PairsConfig):
    """The keywords of ``armspark.substitutes``.

    Attributes:
        exclude: Items to ignore. The job takes them from ``itemsets``, which this function does not have.
    """

    exclude: values.Items = ()


class SubstitutesConfig(PairsConfig):
    """``substitutes``: find the items that customers buy instead of each other.

    Attributes:
        output: The output directory of this job.
    """

    output: values.NonBlankString


def validate_substitutes_config(baskets: BasketsConfig, catalogue: CatalogueConfig | None) -> None:
    """Raise a ``ConfigError`` unless ``baskets`` has a customer column and there is a ``catalogue``."""
    if baskets.customer and catalogue:
        return
    missing_setting = "catalogue" if baskets.customer else "input.customer"
    raise ConfigError(
        ErrorCode.MISSING_SETTING,
        "substitutes needs input.customer, and a catalogue that has the column of substitutes.within.",
        hint=f"Add {missing_setting} to the configuration.",
        setting=missing_setting,
    )
