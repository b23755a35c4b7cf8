import datetime
import pickle
import traceback

import pytest

from armspark import ArmsparkError, ErrorCode, InputError
from armspark.errors import NeedsSparkError, redact_causes

URL = "s3://user:secret@bucket/log"


def test_error_string_is_message_then_hint():
    assert str(InputError(ErrorCode.NO_BASKETS, "Message.", hint="Hint.")) == "Message.\nHint."
    assert str(InputError(ErrorCode.NO_BASKETS, "Message.")) == "Message."


def test_error_code_equals_its_name():
    assert all(code == code.name for code in ErrorCode)


def test_error_redacts_credentials_in_message_hint_and_fields():
    error = InputError(ErrorCode.FILE_UNREADABLE, URL, hint=URL, path=URL, paths=[{"first": URL}])

    assert "secret" not in f"{error} {error!r} {error.to_json()}"
    assert error.fields["path"] == "s3://(hidden)@bucket/log"


@pytest.mark.parametrize(
    "error",
    [
        InputError(
            ErrorCode.INVALID_DATE, "Two\nlines.", hint="Hint.", day=datetime.date(2026, 1, 30), line=3
        ),
        NeedsSparkError.from_reason("it reads a table"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_error_survives_json_and_pickle(error):
    for copy in (ArmsparkError.from_json(error.to_json()), pickle.loads(pickle.dumps(error))):
        assert type(copy) is type(error)
        assert vars(copy) == vars(error)


def raise_with_cause(cause):
    with redact_causes():
        raise InputError(ErrorCode.FILE_UNREADABLE, "Message.") from cause


def test_redact_causes_keeps_cause_without_credentials():
    cause = OSError("disk error")

    with pytest.raises(InputError) as exception_info:
        raise_with_cause(cause)

    assert exception_info.value.__cause__ is cause


def test_redact_causes_removes_credentials_from_traceback():
    with pytest.raises(InputError) as exception_info:
        raise_with_cause(OSError(f"cannot open {URL}"))

    text = "".join(traceback.format_exception(exception_info.value))
    assert "cannot open s3://(hidden)@bucket/log" in text
    assert "secret" not in text
