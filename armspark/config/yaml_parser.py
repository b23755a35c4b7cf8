"""Parse YAML into dictionaries, lists and strings.

Scalars are not converted, so that items such as ``NO`` and ``00123`` stay as they were typed.
"""

import re
from typing import Any

import yaml

from armspark.errors import ConfigError, ErrorCode

NULL_LITERALS = ("", "~", "null", "Null", "NULL")

_MERGE_KEY = "<<"
_NO_BREAK_SPACE = "\xa0"


def parse_yaml(document: bytes | str, origin: str) -> Any:
    """Parse one YAML document.

    Args:
        document: The YAML text.
        origin: The file or the option that the text came from, for error messages.

    Returns:
        A dictionary, a list or a string, or None if the document is empty. A key whose value is one of
        ``NULL_LITERALS``, without quotes, maps to None.

    Raises:
        ConfigError: If the document is not valid YAML, or has a tag, a repeated key or a recursive alias.
    """
    # PyYAML's exceptions quote the document, which may hold a secret such as a value under `spark:`.
    # They are therefore not chained.
    try:
        _reject_tags(document, origin)
        root = yaml.compose(document, yaml.BaseLoader)
        if root is None:
            return None
        return _convert_node(root, origin, key_prefix="")
    except yaml.MarkedYAMLError as error:
        raise _create_syntax_error(error, origin) from None
    except yaml.YAMLError:
        raise ConfigError(
            ErrorCode.CONFIG_SYNTAX, f"{origin} is not UTF-8 text.", hint="Save it as UTF-8.", path=origin
        ) from None
    except RecursionError as error:
        raise ConfigError(
            ErrorCode.CONFIG_SYNTAX,
            f"{origin}: an alias refers to the section that contains it.",
            path=origin,
        ) from error


def _reject_tags(document: bytes | str, origin: str) -> None:
    """Raise for a tag. YAML would drop the ``!`` of ``where: ! returned``, which inverts the condition."""
    for token in yaml.scan(document, yaml.BaseLoader):
        if isinstance(token, yaml.TagToken) and token.start_mark:
            line_number = token.start_mark.line + 1
            raise ConfigError(
                ErrorCode.CONFIG_SYNTAX,
                f"{origin}, line {line_number}: a value starts with !, which YAML reads as a tag.",
                hint="Put quotes around the value.",
                path=origin,
                line=line_number,
            )


def _create_syntax_error(error: yaml.MarkedYAMLError, origin: str) -> ConfigError:
    """Create an error that gives the line's number but not its text, which may hold a secret."""
    problem = str(error.problem)
    if "'\\t'" in problem:
        description = "YAML does not allow a tab here."
        hint = "Use spaces."
    elif error.problem_mark and _NO_BREAK_SPACE in str(error.problem_mark.buffer):
        description = "not valid YAML. The file has no-break spaces, which are common in pasted text."
        hint = "Replace them with plain spaces."
    else:
        # The name of an undefined alias is removed, because it may be a secret that starts with *.
        redacted_problem = re.sub(r"(?<=alias) '.*", "", problem)
        description = f"not valid YAML: {redacted_problem}."
        hint = "Check the indentation, and put single quotes around a value with any of : # * % , \\ in it."

    mark = error.context_mark or error.problem_mark
    if mark is None:
        return ConfigError(ErrorCode.CONFIG_SYNTAX, f"{origin}: {description}", hint=hint, path=origin)
    line_number = mark.line + 1
    return ConfigError(
        ErrorCode.CONFIG_SYNTAX,
        f"{origin}, line {line_number}: {description}",
        hint=hint,
        path=origin,
        line=line_number,
    )


def _convert_node(node: yaml.Node, origin: str, key_prefix: str) -> Any:
    """Convert a node to Python values. ``key_prefix`` is its dotted key with a final dot, or empty."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(element, origin, key_prefix) for element in node.value]
    return _convert_mapping(node, origin, key_prefix)


def _convert_mapping(node: yaml.Node, origin: str, key_prefix: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    line_numbers_by_key: dict[str, int] = {}
    for key_node, value_node in node.value:
        key = key_node.value
        line_number = key_node.start_mark.line + 1
        if not isinstance(key, str):
            raise ConfigError(
                ErrorCode.CONFIG_SYNTAX,
                f"{origin}, line {line_number}: a key must be a string, not a list or a mapping.",
                hint="Check for a {{ template }} that was not filled in.",
                path=origin,
                line=line_number,
            )
        setting = f"{key_prefix}{key}"
        if key in line_numbers_by_key:
            raise ConfigError(
                ErrorCode.DUPLICATE_SETTING,
                f"{origin}: {setting} is repeated, on lines {line_numbers_by_key[key]} and {line_number}.",
                hint="Remove one of them.",
                setting=setting,
                path=origin,
                line=line_number,
            )
        line_numbers_by_key[key] = line_number
        if _is_null(value_node):
            mapping[key] = None
        else:
            mapping[key] = _convert_node(value_node, origin, key_prefix=f"{setting}.")

    if isinstance(mapping.get(_MERGE_KEY), dict):
        merged_defaults = mapping.pop(_MERGE_KEY)
        return merged_defaults | mapping
    return mapping


def _is_null(node: yaml.Node) -> bool:
    is_unquoted_scalar = isinstance(node, yaml.ScalarNode) and not node.style
    return is_unquoted_scalar and node.value in NULL_LITERALS
