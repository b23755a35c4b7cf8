"""The sections of a configuration. Attributes are named as the YAML keys. See docs/configuration.md."""

from armspark.config.sections.base import ConfigSection, MissingKeysError
from armspark.config.sections.inputs import (
    BasketsConfig,
    CatalogueConfig,
    FrameCatalogueConfig,
    InputConfig,
    PeriodConfig,
    SourceConfig,
    WindowConfig,
)
from armspark.config.sections.jobs import (
    ChecksConfig,
    EvaluateConfig,
    FramePairsConfig,
    OutputConfig,
    PairsConfig,
    RecommendConfig,
    SubstitutesConfig,
    validate_substitutes_config,
)
from armspark.config.sections.mining import (
    ItemsetsConfig,
    LimitsConfig,
    RulesConfig,
    SideConfig,
    SignificanceConfig,
    SonConfig,
    TopConfig,
    validate_mining_config,
)
from armspark.config.sections.root import JOBS_WITH_INPUT, Config, JobConfig, MiningConfig

__all__ = [
    "JOBS_WITH_INPUT",
    "BasketsConfig",
    "CatalogueConfig",
    "ChecksConfig",
    "Config",
    "ConfigSection",
    "EvaluateConfig",
    "FrameCatalogueConfig",
    "FramePairsConfig",
    "InputConfig",
    "ItemsetsConfig",
    "JobConfig",
    "LimitsConfig",
    "MiningConfig",
    "MissingKeysError",
    "OutputConfig",
    "PairsConfig",
    "PeriodConfig",
    "RecommendConfig",
    "RulesConfig",
    "SideConfig",
    "SignificanceConfig",
    "SonConfig",
    "SourceConfig",
    "SubstitutesConfig",
    "TopConfig",
    "WindowConfig",
    "validate_mining_config",
    "validate_substitutes_config",
]
