"""Validate settings, and translate pydantic's findings into an error that names each key and value."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, get_args

from pydantic import ValidationError

from armspark.config.sections import JOBS_WITH_INPUT, Config, ConfigSection, MissingKeysError
from armspark.config.values import find_closest_match
from armspark.errors import ConfigError, ErrorCode

S = TypeVar("S", bound=ConfigSection)

# An element of ``ValidationError.errors()``. Its ``loc`` is the path of keys to the setting.
_Finding: TypeAlias = Mapping[str, Any]

# An unknown key that is at least this similar to a key of its section is taken as a typo, not as misplaced.
_MIN_TYPO_SIMILARITY = 0.8


@dataclass(frozen=True)
class _SettingProblem:
    """One finding, as it is reported.

    Attributes:
        code: The code of the error, if this problem is the first.
        setting: The dotted key. It is empty if the problem concerns the root section as a whole.
        message: What is wrong.
        hint: What to change, or an empty string.
        fields: The error's ``value``, ``suggestion`` or ``missing_keys``, if the problem has one.
    """

    code: ErrorCode
    setting: str
    message: str
    hint: str = ""
    fields: Mapping[str, object] = field(default_factory=dict)


def validate_section(section_class: type[S], settings: Mapping[str, Any]) -> S:
    """Build a section, or a complete configuration, from unvalidated settings.

    Args:
        section_class: The class to build.
        settings: Its keys, with strings from YAML or with Python values.

    Raises:
        ConfigError: With one line for each problem. The code and the fields ``setting``, ``value``,
            ``suggestion`` and ``missing_keys`` describe the first problem. ``settings`` has the keys of all.
    """
    try:
        return section_class.model_validate(settings)
    except ValidationError as error:
        findings = error.errors()
    # Raised outside the except block, so that pydantic's exception is not chained: it quotes the input,
    # which may hold a secret such as a value under `spark:`.
    distinct_findings = _remove_duplicate_findings(findings, settings)
    raise _create_config_error([_describe_finding(section_class, finding) for finding in distinct_findings])


def validate_keywords(keywords: Iterable[str], valid_keywords: Sequence[str]) -> None:
    """Raise a ``ConfigError`` for the first of ``keywords`` that is not in ``valid_keywords``."""
    for keyword in keywords:
        if keyword not in valid_keywords:
            suggestion, hint = _suggest_key(keyword, valid_keywords)
            raise _create_config_error([_create_unknown_key_problem(keyword, suggestion, hint)])


def iter_dotted_keys(section_class: type[ConfigSection]) -> Iterator[str]:
    """Yield the keys of ``section_class``, and then those of its subsections, as in ``input.window.days``."""
    yield from section_class.get_valid_keys()
    for name, subsection_class in _get_subsection_classes(section_class).items():
        for key in iter_dotted_keys(subsection_class):
            yield f"{name}.{key}"


def _remove_duplicate_findings(findings: Sequence[_Finding], settings: Mapping[str, Any]) -> list[_Finding]:
    """Remove each finding that is only a consequence of another one."""
    sections_with_unknown_keys = {
        finding["loc"][:-1] for finding in findings if finding["type"] == "extra_forbidden"
    }
    distinct_findings = []
    for finding in findings:
        # A misspelled key is reported as unknown, and the key that was meant as missing.
        is_misspelled = finding["type"] == "missing" and finding["loc"][:-1] in sections_with_unknown_keys
        if not is_misspelled and not _is_inherited_finding(finding, findings, settings):
            distinct_findings.append(finding)
    return distinct_findings


def _is_inherited_finding(
    finding: _Finding, findings: Sequence[_Finding], settings: Mapping[str, Any]
) -> bool:
    """Return True if ``finding``, in a job's ``input``, repeats one of ``findings`` in the top-level one."""
    location = finding["loc"]
    if len(location) < 2 or location[0] not in JOBS_WITH_INPUT or location[1] != "input":
        return False
    job_name, _, *input_key_path = location
    job_input = settings[job_name].get("input") or {}
    if input_key_path and input_key_path[0] in job_input:
        return False  # the job overrides this key
    # All model validators of a section share one location, so the reason must be the same too.
    return any(other["loc"] == location[1:] and other["msg"] == finding["msg"] for other in findings)


def _create_config_error(problems: Sequence[_SettingProblem]) -> ConfigError:
    first_problem = problems[0]
    if len(problems) == 1:
        message = first_problem.message
        hint = first_problem.hint
    else:
        # Each hint stays on the line of its problem.
        message = "\n".join(f"{problem.message} {problem.hint}".rstrip() for problem in problems)
        hint = ""

    fields = dict(first_problem.fields)
    if first_problem.setting:
        fields["setting"] = first_problem.setting
    fields["settings"] = [problem.setting for problem in problems if problem.setting]
    return ConfigError(first_problem.code, message, hint=hint, **fields)


def _describe_finding(root_class: type[ConfigSection], finding: _Finding) -> _SettingProblem:
    # pydantic appends "[key]" to the location when a dictionary's key is invalid, not its value.
    key_path = [str(part) for part in finding["loc"] if part != "[key]"]
    setting = ".".join(key_path)

    if finding["type"] == "extra_forbidden":
        return _describe_unknown_key(root_class, key_path)

    if finding["type"] == "missing":
        hint = "Add it, with a value such as 0.5." if key_path[-1] == "min_confidence" else ""
        return _SettingProblem(ErrorCode.MISSING_SETTING, setting, f"{setting} is missing.", hint)

    section_class = _find_section_class(root_class, key_path)
    if section_class and finding["type"] == "value_error":  # raised by one of the section's model validators
        return _describe_section_error(setting, finding)

    if key_path[:1] == ["spark"]:  # the value is not reported, because it may be a secret
        return _SettingProblem(
            ErrorCode.INVALID_SETTING,
            setting,
            f"{setting}: the spark section must map each setting's full name to one value.",
            hint="Write each Spark setting in full, as in spark: {spark.executor.memory: 8g}.",
        )

    if section_class:
        reason = f"must be a section, with keys among {', '.join(section_class.get_valid_keys())}."
    else:
        reason = _format_reason(finding)
    value = finding["input"]
    value_text = value if isinstance(value, str) else json.dumps(value, default=str)
    return _SettingProblem(
        ErrorCode.INVALID_SETTING, setting, f"{setting}: {value_text} {reason}", fields={"value": value}
    )


def _describe_section_error(setting: str, finding: _Finding) -> _SettingProblem:
    """Describe the ``ValueError`` that a model validator of the section ``setting`` raised."""
    reason = _format_reason(finding)
    message = f"{setting}: {reason}" if setting else reason
    error = finding["ctx"]["error"]
    if isinstance(error, MissingKeysError):
        return _SettingProblem(
            ErrorCode.MISSING_SETTING, setting, message, fields={"missing_keys": error.missing_keys}
        )
    return _SettingProblem(ErrorCode.CONFLICTING_SETTINGS, setting, message)


def _format_reason(finding: _Finding) -> str:
    """Return why the input of ``finding`` is invalid."""
    if finding["type"].startswith("bool"):
        return "must be true or false."
    if finding["type"] == "dict_type":
        return "must be a section of key: value pairs."
    return finding["msg"].removeprefix("Value error, ")  # pydantic's prefix for a validator's ValueError


def _describe_unknown_key(root_class: type[ConfigSection], key_path: Sequence[str]) -> _SettingProblem:
    *section_path, key = key_path
    setting = ".".join(key_path)
    section_class = _find_section_class(root_class, section_path)
    assert section_class is not None
    valid_keys = section_class.get_valid_keys()

    # A key that is valid in another section was probably indented wrongly.
    if root_class is Config and not find_closest_match(key, valid_keys, _MIN_TYPO_SIMILARITY):
        for dotted_key in iter_dotted_keys(root_class):
            if dotted_key == key or dotted_key.endswith(f".{key}"):
                hint = f"Did you mean {dotted_key}? Each key is indented under its section."
                return _create_unknown_key_problem(setting, dotted_key, hint)

    suggestion, hint = _suggest_key(key, valid_keys)
    return _create_unknown_key_problem(setting, suggestion, hint)


def _create_unknown_key_problem(setting: str, suggestion: str | None, hint: str) -> _SettingProblem:
    # The value is not reported: it may be a secret that belongs under `spark:`.
    return _SettingProblem(
        ErrorCode.UNKNOWN_SETTING,
        setting,
        f"{setting} is not a setting.",
        hint,
        fields={"suggestion": suggestion},
    )


def _suggest_key(key: str, valid_keys: Sequence[str]) -> tuple[str | None, str]:
    """Return the valid key that is nearest to ``key``, and a hint that names it."""
    if similar_key := find_closest_match(key, valid_keys):
        return similar_key, f"Did you mean {similar_key}?"
    nearest_key = find_closest_match(key, valid_keys, 0)
    return nearest_key, f"The nearest is {nearest_key}. The valid keys here are {', '.join(valid_keys)}."


def _find_section_class(
    root_class: type[ConfigSection], key_path: Sequence[str]
) -> type[ConfigSection] | None:
    """Return the class of the section at ``key_path``, or None if that is not a section."""
    section_class = root_class
    for key in key_path:
        subsection_classes = _get_subsection_classes(section_class)
        if key not in subsection_classes:
            return None
        section_class = subsection_classes[key]
    return section_class


def _get_subsection_classes(section_class: type[ConfigSection]) -> dict[str, type[ConfigSection]]:
    """Return the class of each key that holds a section, optional or not."""
    subsection_classes = {}
    for name, model_field in section_class.model_fields.items():
        for annotation in (model_field.annotation, *get_args(model_field.annotation)):
            if isinstance(annotation, type(ConfigSection)) and issubclass(annotation, ConfigSection):
                subsection_classes[name] = annotation
    return subsection_classes
