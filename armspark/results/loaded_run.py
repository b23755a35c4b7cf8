"""``armspark.load``: read a published run from Python, without a JVM."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from armspark.errors import ArmsparkError, redact_causes
from armspark.store.runs import Run, open_run
from armspark.store.schemas import (
    ITEMSETS_TABLE,
    RECOMMENDATIONS_TABLE,
    RULES_TABLE,
    SUBSTITUTES_TABLE,
    TREND_TABLE,
)

if TYPE_CHECKING:
    from armspark.recommend.online import OnlineRecommender


class LoadedRun:
    """A published run, as ``armspark.load`` returns it.

    ``itemsets``, ``rules``, ``trend``, ``recommendations`` and ``substitutes`` are its tables, as
    ``pyarrow.Table``. Each is read into memory in full on first access, and then cached. Accessing a table
    that the run does not have, or that is corrupt, raises ``InputError``.
    docs/tables.md describes the columns.

    Attributes:
        path: The run's directory, as an absolute path or a URI.
        manifest: The contents of the run's ``manifest.json``, as a dictionary: its date, settings and counts.
    """

    def __init__(self, run: Run, catalogue: str | None = None) -> None:
        """Wrap an open ``run``. Call ``armspark.load`` instead, which also describes ``catalogue``."""
        self.path = run.path
        self.manifest = run.manifest
        self._run = run
        self._catalogue_path = catalogue
        self._recommender: OnlineRecommender | None = None
        self._recommender_lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<armspark.LoadedRun: {self._run.redacted_path}>"

    @cached_property
    def itemsets(self) -> pa.Table:
        """The frequent itemsets, in a run of ``mine`` or ``rules``."""
        return self._read_table(ITEMSETS_TABLE)

    @cached_property
    def rules(self) -> pa.Table:
        """The association rules, in a run of ``mine``, ``rules`` or ``evaluate``."""
        return self._read_table(RULES_TABLE)

    @cached_property
    def trend(self) -> pa.Table:
        """Each itemset's count in each period, in a run that was mined with ``input.period``."""
        return self._read_table(TREND_TABLE)

    @cached_property
    def recommendations(self) -> pa.Table:
        """The lists of recommended items, in a run of ``recommend``."""
        return self._read_table(RECOMMENDATIONS_TABLE)

    @cached_property
    def substitutes(self) -> pa.Table:
        """The pairs of substitutes, in a run of ``substitutes``."""
        return self._read_table(SUBSTITUTES_TABLE)

    def recommend(
        self,
        basket: Iterable[Any],
        k: int = 10,
        *,
        by: str = "confidence",
        fill: str = "none",
        exclude: Iterable[Any] | None = None,
        segment: Any = None,
    ) -> list[dict[str, Any]]:
        """Recommend items for one basket, from the rules of a run of ``mine`` or ``rules``.

        The method is thread-safe. The first call for each ``by`` indexes all the rules in memory, and the
        first call on a machine also compiles code, so make one call before serving requests.

        Args:
            basket: The basket's items. An item that the run does not know is ignored. Items are compared as
                text, so ``7`` matches ``"7"`` but not ``"007"``.
            k: The maximum number of items to return.
            by: The measure that ranks the items. An item's score is the best value among the rules that lead
                to it from items of the basket.
            fill: ``"bestsellers"`` pads the list to ``k`` with the most frequent items. ``"none"`` does not.
            exclude: Items that must not be recommended. The basket's items never are.
            segment: The basket's segment, which is required if the run has segments: a value, or a
                dictionary of values by column. An unknown segment gets no recommendations.

        Returns:
            The rows that the ``recommend`` job would write for this basket, without its key, best first.
            Each is a dictionary of ``item``, ``rank`` (from 1), ``score`` and ``antecedent``. The last two
            are None for a best-seller. A run with labels adds ``item_label`` and ``antecedent_labels``.

        Raises:
            ConfigError: If an argument is invalid, or does not apply to this run.
            InputError: If another job wrote the run, or its tables or its catalogue cannot be read, or ``by``
                cannot be computed from it.

        Example:
            >>> run = armspark.load("out")  # doctest: +SKIP
            >>> for row in run.recommend(["gin"], k=3, fill="bestsellers"):  # doctest: +SKIP
            ...     print(row["rank"], row["item"], row["score"])
        """
        try:
            recommender = self._recommender or self._create_recommender()
            return recommender.recommend_items(basket, k, by, fill, exclude, segment)
        except ArmsparkError:
            # Entered only on failure, because a successful call takes just microseconds.
            with redact_causes():
                raise

    def _create_recommender(self) -> OnlineRecommender:
        # Imported lazily: Numba is slow to import, and reading the tables does not need it.
        from armspark.recommend.online import OnlineRecommender

        with self._recommender_lock:
            if self._recommender is None:  # another thread may have created it in the meantime
                self._recommender = OnlineRecommender(self._run.require_mining_run(), self._catalogue_path)
            return self._recommender

    @redact_causes()
    def _read_table(self, name: str) -> pa.Table:
        table = self._run.open_table(name)
        decoded_batches = (batch.cast(table.schema) for batch in table.iter_batches())
        return pa.Table.from_batches(decoded_batches, table.schema)


@redact_causes()
def load(path: str | os.PathLike[str], *, catalogue: str | os.PathLike[str] | None = None) -> LoadedRun:
    """Open a published run, without Spark or a JVM. Only its manifest is read by this call.

    Args:
        path: A run's directory, or an output directory, whose latest run is opened. It can be on a local
            disk, ``s3://`` or ``gs://``.
        catalogue: The path of the catalogue, if it has moved since the run was mined. ``recommend`` reads the
            catalogue for a run with ``catalogue.level`` or ``catalogue.levels``, by default from its old
            path.

    Returns:
        The run, with its manifest, its tables and the method ``recommend``.

    Raises:
        InputError: If ``path`` has no finished run or cannot be read, or if the run has a corrupt manifest or
            a newer format than this release reads.
        ConfigError: If the file system of ``path`` cannot be reached without Spark.

    Example:
        >>> run = armspark.load("out")  # doctest: +SKIP
        >>> run.rules.sort_by([("lift", "descending")]).slice(0, 5).to_pylist()  # doctest: +SKIP
    """
    catalogue_path = os.fspath(catalogue) if catalogue else None
    return LoadedRun(open_run(path), catalogue_path)
