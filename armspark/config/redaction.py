"""Convert the effective settings to JSON values without secrets, for printing and for the manifest."""

import datetime
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import BaseModel

from armspark.config.exact_numbers import find_simplest_fraction
from armspark.text import REDACTED, redact_credentials

_SAFE_KEY_PATTERN = re.compile(
    r"spark\.(master|app\.name|serializer|sql\.(session\.timeZone|catalogImplementation))"
)
# A boolean, a number, a size or a duration.
_QUANTITY_PATTERN = re.compile(r"true|false|-?\d{1,12}(\.\d+)? ?([kmgt]i?b?|b|ms|s|min|h)?", re.IGNORECASE)
_SECRET_KEY_PATTERN = re.compile(r"secret|pass|pwd|token|key|credential|auth|pin\b|env\.", re.IGNORECASE)


def dump_redacted_settings(config: BaseModel) -> dict[str, Any]:
    """Return ``config``, a configuration or one section, as JSON values with defaults and without secrets."""
    settings = config.model_dump(by_alias=True, exclude_none=True)
    if "spark" in settings:
        spark_settings = settings.pop("spark")  # so that it becomes the last section
        settings["spark"] = _redact_spark_settings(spark_settings)
    return _to_json_value(settings)


def remove_unset_settings(settings: Any) -> Any:
    """Return a copy of ``settings`` without the keys whose value is false or empty, at any depth.

    Use it before comparing the settings of two runs: an earlier release may not have had those keys.
    """
    if not isinstance(settings, dict):
        return settings
    remaining_settings = {}
    for key, value in settings.items():
        remaining_value = remove_unset_settings(value)
        if remaining_value is not False and remaining_value not in ({}, []):
            remaining_settings[key] = remaining_value
    return remaining_settings


def is_sensitive_setting(key: str, value: str) -> bool:
    """Return True if ``value``, of the Spark setting ``key``, must not be shown.

    Any key can hold a secret, so a value is sensitive unless it is known to be safe.
    """
    if _SAFE_KEY_PATTERN.fullmatch(key):
        return False
    if _SECRET_KEY_PATTERN.search(key):
        return True
    return not _QUANTITY_PATTERN.fullmatch(value)


def _redact_spark_settings(spark_settings: Mapping[str, str]) -> dict[str, str]:
    return {
        key: REDACTED if is_sensitive_setting(key, value) else value for key, value in spark_settings.items()
    }


def _to_json_value(value: Any) -> Any:
    """Convert ``value`` to JSON types, recursively, and redact the credentials of URLs."""
    if isinstance(value, dict):
        return {key: _to_json_value(element) for key, element in value.items()}
    if isinstance(value, tuple):
        return [_to_json_value(element) for element in value]
    if isinstance(value, Decimal):
        return _to_lossless_json_number(value)
    if isinstance(value, str | datetime.date | Fraction):
        return redact_credentials(str(value))
    return value


def _to_lossless_json_number(value: Decimal) -> float | str:
    """Return ``value`` as a float if that is read back as the same number, and otherwise as a string.

    A float is read back by its decimal digits from YAML, and as its simplest fraction from Python.
    """
    nearest_float = float(value)
    if (
        math.isfinite(nearest_float)
        and Decimal(repr(nearest_float)) == value
        and find_simplest_fraction(nearest_float) == value
    ):
        return nearest_float
    return str(value)
