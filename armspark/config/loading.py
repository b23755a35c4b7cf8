"""Load a configuration file, and apply the overrides of ``--set``."""

import logging
import os
import re
from collections.abc import Sequence
from typing import Any

from armspark.config.sections import Config, JobConfig
from armspark.config.validation import validate_section
from armspark.config.yaml_parser import NULL_LITERALS, parse_yaml
from armspark.errors import ConfigError, ErrorCode
from armspark.text import redact_credentials

logger = logging.getLogger(__name__)

# Only a list, a mapping or a quoted string is parsed as YAML. Any other value of an override is taken
# literally, because SQL and globs contain characters that are special in YAML.
_YAML_OVERRIDE_PATTERN = re.compile(r"""\[.*\]|\{.*\}|"[^"]*"|'[^']*'""", re.DOTALL)


def load_config(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Config:
    """Load and validate a configuration that has the sections for mining.

    Args:
        path: A local YAML file.
        overrides: Strings of the form ``section.key=value``, which are applied in order.

    Raises:
        ConfigError: If the file cannot be read or parsed, or an override or a setting is invalid.
    """
    return validate_section(Config, _read_settings(path, overrides))


def load_job_config(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> JobConfig:
    """Load and validate the configuration of any job. The arguments are those of ``load_config``.

    Returns:
        A plain ``JobConfig`` if the file configures only ``substitutes``, which needs none of the sections
        for mining. Otherwise a ``Config``.
    """
    settings = _read_settings(path, overrides)
    is_substitutes_only = "substitutes" in settings and settings.keys() <= set(JobConfig.get_valid_keys())
    if is_substitutes_only:
        return validate_section(JobConfig, settings)
    return validate_section(Config, settings)


def _read_settings(path: str | os.PathLike[str], overrides: Sequence[str]) -> dict[str, Any]:
    """Return the unvalidated settings of the file at ``path``, with ``overrides`` applied."""
    logger.debug("Reading the configuration %s", redact_credentials(str(path)))
    try:
        # Path would collapse the // of a URL, and credentials in the OSError would then not be redacted.
        with open(path, "rb") as file:  # noqa: PTH123
            document = file.read()
    except OSError as error:
        raise ConfigError(
            ErrorCode.CONFIG_UNREADABLE,
            f"The configuration {path} cannot be read: {error.strerror}.",
            path=path,
        ) from error
    settings = parse_yaml(document, str(path))
    if not isinstance(settings, dict):
        raise ConfigError(
            ErrorCode.CONFIG_SYNTAX,
            f"{path} is not a configuration.",
            hint="It needs the sections input, itemsets and output.",
            path=path,
        )
    for override in overrides:
        _apply_override(override, settings)
    return settings


def _apply_override(override: str, settings: dict[str, Any]) -> None:
    """Apply one ``section.key=value`` to ``settings`` in place, creating the sections that are missing."""
    dotted_key, equals_sign, value_text = override.partition("=")
    key_path = dotted_key.strip().split(".")
    if not equals_sign or not all(key_path):
        raise ConfigError(
            ErrorCode.INVALID_OVERRIDE,
            f"--set {dotted_key}: an override must have the form section.key=value.",
            hint="For example: --set itemsets.min_support=0.01",
            setting=dotted_key,
        )
    if key_path[0] == "spark" and len(key_path) > 1:
        # A Spark setting's dotted name is one key. spark.x and spark.spark.x both set the key spark.x.
        spark_setting = ".".join(key_path[1:]).removeprefix("spark.")
        key_path = ["spark", f"spark.{spark_setting}"]

    *section_names, key = key_path
    section = settings
    for section_name in section_names:
        if not isinstance(section.get(section_name), dict):
            section[section_name] = {}
        section = section[section_name]
    section[key] = _parse_override_value(value_text, dotted_key)
    logger.debug("Overrode the setting %s", redact_credentials(dotted_key))  # the value may be a secret


def _parse_override_value(value_text: str, dotted_key: str) -> Any:
    if _YAML_OVERRIDE_PATTERN.fullmatch(value_text):
        return parse_yaml(value_text, f"--set {dotted_key}")
    if value_text in NULL_LITERALS:
        return None
    return value_text
