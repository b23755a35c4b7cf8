"""The errors that a user can fix. Each has a stable code, a message, a hint and fields."""

from __future__ import annotations

import json
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from armspark.error_codes import ErrorCode
from armspark.text import redact_credentials

__all__ = [
    "ArmsparkError",
    "CheckError",
    "ConfigError",
    "ErrorCode",
    "InputError",
    "LimitError",
    "NeedsSparkError",
    "redact_causes",
]


class ArmsparkError(Exception):
    """Base class of every failure that the command reports without a traceback.

    ``str(error)`` is the message, followed by the hint on a new line. Their wording may change between
    releases, so programs should test ``code`` and ``fields``. The credentials of URLs are redacted from all.

    Attributes:
        code: Identifies the cause.
        message: What is wrong. It names the setting and the value.
        hint: What to change, or an empty string.
        fields: The values at fault as JSON types, under names such as ``setting``, ``path`` or ``column``.
        exit_status: The command's exit status for this class of error.
    """

    exit_status: ClassVar[int] = 1

    def __init__(self, code: ErrorCode, message: str, *, hint: str = "", **fields: object) -> None:
        self.code = code
        self.message = redact_credentials(message)
        self.hint = redact_credentials(hint)
        self.fields: dict[str, Any] = {name: _to_redacted_json(value) for name, value in fields.items()}
        super().__init__(f"{self.message}\n{self.hint}" if hint else self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArmsparkError.from_json, (self.to_json(),)

    def to_json(self) -> str:
        """Serialize the error as one line, so that it can pass through the text of a Spark stack trace."""
        return json.dumps(
            {
                "type": type(self).__name__,
                "code": self.code,
                "message": self.message,
                "hint": self.hint,
                "fields": self.fields,
            }
        )

    @staticmethod
    def from_json(text: str) -> ArmsparkError:
        """Rebuild the error that ``to_json`` serialized."""
        record = json.loads(text)
        error_class = _ERROR_CLASSES[record["type"]]
        return error_class(
            ErrorCode(record["code"]), record["message"], hint=record["hint"], **record["fields"]
        )


class ConfigError(ArmsparkError):
    """A setting or an argument is missing, unknown or invalid."""

    exit_status = 2


class NeedsSparkError(ConfigError):
    """The embedded engine cannot run the job. With ``engine: auto``, the job then runs on Spark."""

    @classmethod
    def from_reason(cls, reason: str) -> NeedsSparkError:
        """Create the error. ``reason`` is a clause that can follow "because"."""
        return cls(
            ErrorCode.SPARK_REQUIRED,
            f"The embedded engine cannot run this job, because {reason}.",
            hint="Set engine: auto or spark.",
            reason=reason,
        )

    @property
    def reason(self) -> str:
        return str(self.fields["reason"])


class InputError(ArmsparkError):
    """The data cannot be read as configured."""

    exit_status = 2


class LimitError(ArmsparkError):
    """The result is larger than ``limits`` or the memory allows."""

    exit_status = 3


class CheckError(ArmsparkError):
    """The run failed one of ``checks``, and was not published."""

    exit_status = 4


_ERROR_CLASSES = {
    error_class.__name__: error_class
    for error_class in (ArmsparkError, ConfigError, NeedsSparkError, InputError, LimitError, CheckError)
}


@contextmanager
def redact_causes() -> Iterator[None]:
    """Keep credentials out of the traceback of an ``ArmsparkError``. It wraps the public functions.

    A library's exception can quote a URL with its password. Such a cause is replaced by its redacted text.
    """
    try:
        yield
    except ArmsparkError as error:
        if error.__cause__ is not None:
            cause_text = "".join(traceback.format_exception(error.__cause__))
            redacted_text = redact_credentials(cause_text)
            if redacted_text != cause_text:
                error.__cause__ = RuntimeError(redacted_text)
        raise


def _to_redacted_json(value: object) -> Any:
    """Convert a field's value to JSON types. A value of any other type, such as a date, becomes a string."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _to_redacted_json(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [_to_redacted_json(element) for element in value]
    return redact_credentials(str(value))
