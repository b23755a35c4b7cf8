"""The base class of all sections."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class MissingKeysError(ValueError):
    """A section lacks keys that pydantic cannot require, because the need for them depends on other keys.

    Attributes:
        missing_keys: The absent keys. The message says whether all of them are needed, or any one.
    """

    def __init__(self, message: str, *, missing_keys: Sequence[str]) -> None:
        super().__init__(message)
        self.missing_keys = missing_keys


class ConfigSection(BaseModel):
    """An immutable group of settings. An unknown key is an error, and a null value means the default.

    A model validator raises ``ValueError`` for keys that conflict, and ``MissingKeysError`` for absent ones.
    ``validate_section`` reports the text after the section's name, so the text starts in lower case.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _remove_null_values(cls, settings: Any) -> Any:
        """Remove the valid keys whose value is None. An unknown key stays, so that it is reported."""
        if not isinstance(settings, Mapping):
            return settings
        valid_keys = cls.get_valid_keys()
        return {key: value for key, value in settings.items() if value is not None or key not in valid_keys}

    @classmethod
    def get_valid_keys(cls) -> list[str]:
        """Return the section's keys as they are written in YAML."""
        return [field.alias or name for name, field in cls.model_fields.items()]
