"""Wait for a state that another thread or process brings about."""

import time

_POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, timeout_seconds):
    """Poll ``condition()`` until it is true, and fail after ``timeout_seconds``."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__name__} is false after {timeout_seconds} seconds"
        time.sleep(_POLL_INTERVAL_SECONDS)
