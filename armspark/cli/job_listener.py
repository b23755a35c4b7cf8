"""What the command adds around a job: progress, the handling of signals, and the summary."""

import logging
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from armspark.cli.imports import block_pandas_import
from armspark.cli.progress import open_progress_display
from armspark.cli.summary import print_summary
from armspark.engine.base import Engine
from armspark.engine.spark_environment import get_remote_url
from armspark.jobs.base import JobResult
from armspark.jobs.runner import JobListener

CANCEL_TIMEOUT_SECONDS = 10


class TerminalJobListener(JobListener):
    """Shows a job's progress on stderr and its summary on stdout, and cancels it on a signal.

    Args:
        spark_settings: The configuration's ``spark`` section.
        start_time: The ``time.perf_counter()`` at which the command started.
        is_verbose: Debug lines are printed too, which progress bars would overwrite.
    """

    def __init__(self, spark_settings: Mapping[str, str], start_time: float, *, is_verbose: bool) -> None:
        self._spark_settings = spark_settings
        self._start_time = start_time
        self._allow_bars = not is_verbose

    @contextmanager
    def wrap_engine_selection(self, embedded_engine: Engine) -> Iterator[None]:
        with block_pandas_import(), _cancel_on_signals(embedded_engine):
            yield

    @contextmanager
    def wrap_spark_start(self, reason: str) -> Iterator[None]:
        engine_name = "connect" if get_remote_url(self._spark_settings) else "spark"
        with open_progress_display(allow_bars=self._allow_bars) as display:
            display.print_message(f"Engine: {engine_name}, as {reason}")
            with display.track_stage("Start Spark", lambda: (0, 0)):
                yield

    @contextmanager
    def wrap_execution(self, engine: Engine) -> Iterator[None]:
        with (
            _block_unneeded_imports(engine),
            open_progress_display(allow_bars=self._allow_bars) as display,
            _cancel_on_signals(engine),
        ):
            if engine.name == "embedded":
                display.print_message(f"Engine: embedded, on {engine.slot_count} of this machine's cores")
            engine.progress_listener = display.track_stage
            yield

    def handle_result(self, engine: Engine, result: JobResult) -> None:
        with _block_unneeded_imports(engine):
            print_summary(result, time.perf_counter() - self._start_time)


def _block_unneeded_imports(engine: Engine) -> AbstractContextManager[None]:
    """PySpark needs pandas, and the embedded engine does not."""
    return block_pandas_import() if engine.name == "embedded" else nullcontext()


@contextmanager
def _cancel_on_signals(engine: Engine) -> Iterator[None]:
    """On SIGINT or SIGTERM, cancel the tasks and raise ``KeyboardInterrupt(signal)``, so cleanup runs."""
    received_signals: list[int] = []

    def cancel_tasks() -> None:
        with suppress(Exception):  # under spark-submit, the JVM receives the signal too
            engine.cancel_tasks()

    def handle_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        signal.signal(signal_number, signal.SIG_DFL)  # a second signal ends the process at once
        logging.disable()  # Py4J would log the interrupted call with its traceback
        # This thread's connection to Spark is most likely in the middle of a call.
        cancel_thread = threading.Thread(target=cancel_tasks, daemon=True)
        cancel_thread.start()
        cancel_thread.join(CANCEL_TIMEOUT_SECONDS)
        raise KeyboardInterrupt(signal_number)

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[signal_number] = signal.signal(signal_number, handle_signal)
    try:
        yield
    except Exception as error:
        if received_signals:  # Py4J closes the interrupted connection, and may lose the next one with it
            raise KeyboardInterrupt(received_signals[0]) from error
        raise
    finally:
        for signal_number, handler in previous_handlers.items():
            if signal_number not in received_signals:
                signal.signal(signal_number, handler)
