"""Report a driver's failure to YARN. In cluster mode, the message is otherwise only in a container's log."""

import sys
from contextlib import suppress

from py4j.protocol import Py4JError

from armspark.engine.spark import internals
from armspark.errors import ArmsparkError


def report_failure(error: ArmsparkError) -> None:
    """Fail the YARN application with the message of ``error``, which spark-submit then prints."""
    message = f"armspark ended with status {error.exit_status}: [{error.code}] {error}"
    # Any other status means invalid settings or data, a limit or a check, so a retry would fail the same way.
    can_retry = error.exit_status == ArmsparkError.exit_status
    sys.stdout.flush()
    with suppress(Py4JError, ConnectionError):
        gateway = internals.connect_to_jvm({}, sys.stderr)
        internals.fail_yarn_application(gateway, error.exit_status, message, can_retry=can_retry)
