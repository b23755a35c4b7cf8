"""Format values for messages, and redact the credentials in them."""

import re
from collections.abc import Sequence

REDACTED = "(hidden)"

# A password may contain / and @. But host:8020/user/a@b has no login, on a store whose hosts have ports.
_URL_LOGIN = re.compile(
    r"(?:(?:(?<=s3://)|(?<=s3a://)|(?<=//)(?![\w.-]+:\d+/))[^\s/:]*:[^\s@]*@"
    r"|(?:(?<=http://)|(?<=https://))[^\s/@]+@)(?:[^\s/@]*@)*"
)
_URL_QUERY = re.compile(r"(//[^\n?]*?(?:\?|;|%3F))[\w%.&-]+=\S*")

# Terminal control characters, line breaks and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def redact_credentials(text: str) -> str:
    """Replace the login and the query string of each URL in ``text`` with ``REDACTED``."""
    text = _URL_LOGIN.sub(f"{REDACTED}@", text)
    return _URL_QUERY.sub(rf"\1{REDACTED}", text)


def escape_unprintable(text: str) -> str:
    """Replace each character that would control a terminal or break a line with its escape sequence."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_list(values: Sequence[object], max_count: int = 40, max_length: int | None = 80) -> str:
    """Join values with commas, for a message. Credentials are redacted.

    Args:
        values: The values to show.
        max_count: Further values are only counted, as in ``a, b and 3 more``.
        max_length: Each value is truncated to this many characters. None shows it in full.
    """
    texts = []
    for value in values[:max_count]:
        text = redact_credentials(str(value))[:max_length]
        texts.append(text if text.isprintable() else repr(text))
    joined = ", ".join(texts)
    if len(values) > max_count:
        return f"{joined} and {len(values) - max_count:,} more"
    return joined


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, as in ``1 rule`` or ``1,200 rules``."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def quote_identifier(name: str) -> str:
    """Quote a column or table name for Spark SQL."""
    return "`" + name.replace("`", "``") + "`"
