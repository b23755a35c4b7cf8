"""Show a job's stages on stderr: progress bars on a terminal, and timestamped lines elsewhere."""

from __future__ import annotations

import datetime
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from armspark.engine.base import ProgressGetter

if TYPE_CHECKING:
    from rich.progress import Progress

POLL_INTERVAL_SECONDS = 0.25


class ProgressDisplay(ABC):
    @abstractmethod
    def print_message(self, text: str) -> None:
        """Print one line."""

    @abstractmethod
    def track_stage(self, name: str, get_progress: ProgressGetter) -> AbstractContextManager[None]:
        """Show the stage ``name`` while the block runs. ``get_progress`` counts finished and all tasks."""


@contextmanager
def open_progress_display(*, allow_bars: bool = True) -> Iterator[ProgressDisplay]:
    """Yield progress bars if stderr is a terminal and ``allow_bars`` is set, and otherwise plain lines."""
    if not (allow_bars and sys.stderr.isatty()):
        yield _LineDisplay()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[task_counts]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=5,
    ) as progress:
        yield _BarDisplay(progress)


class _LineDisplay(ProgressDisplay):
    def print_message(self, text: str) -> None:
        now = datetime.datetime.now().astimezone()
        print(f"{now:%Y-%m-%d %H:%M:%S%z} {text}", file=sys.stderr, flush=True)

    @contextmanager
    def track_stage(self, name: str, get_progress: ProgressGetter) -> Iterator[None]:
        start_time = time.perf_counter()
        self.print_message(name)
        yield
        self.print_message(f"{name}: done in {time.perf_counter() - start_time:.1f} s")


class _BarDisplay(ProgressDisplay):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def print_message(self, text: str) -> None:
        self._progress.console.print(text, markup=False, highlight=False)

    @contextmanager
    def track_stage(self, name: str, get_progress: ProgressGetter) -> Iterator[None]:
        bar_id = self._progress.add_task(name, total=None, task_counts="")
        stop_event = threading.Event()

        def poll_progress() -> None:
            while not stop_event.wait(POLL_INTERVAL_SECONDS):
                finished_count, total_count = get_progress()
                if finished_count < total_count:
                    task_counts = f"{finished_count}/{total_count} tasks"
                    self._progress.update(
                        bar_id, completed=finished_count, total=total_count, task_counts=task_counts
                    )

        poll_thread = threading.Thread(target=poll_progress, daemon=True)
        poll_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            poll_thread.join()
        self._progress.update(bar_id, completed=1, total=1, task_counts="")
