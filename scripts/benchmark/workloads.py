"""Build the benchmark's workloads from synthetic logs and public datasets.

Each generated dataset is cached in a subdirectory of the work directory, and later invocations reuse it.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scripts.benchmark.measurement import measure_program
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.writers import TableWriter, write_csv, write_parquet
from scripts.make_log import build_numbered_catalog, format_ids, generate_daily_tables

DEFAULT_RULES_CONFIG = {"min_confidence": 0.5, "max_consequent_length": 1}
DEFAULT_MILLION_LINES = 30
DEFAULT_MIN_SUPPORT = 0.001
DEFAULT_ITEM_COUNT = 50_000
BASKETS_PER_MILLION_LINES = 100_000
SHUFFLED_FILE_COUNT = 30


class WorkloadFactory:
    """Builds workloads, and generates their datasets on first use.

    Attributes:
        runner: Provides the work directory.
        data_directory: Contains the public datasets. If it is None or missing, they are not used.
        scale: Multiplies the size of every synthetic log.
    """

    def __init__(self, runner: Runner, data_directory: Path | None, scale: float) -> None:
        self.runner = runner
        self.data_directory = data_directory
        self.scale = scale

    @property
    def has_public_data(self) -> bool:
        return self.data_directory is not None and self.data_directory.is_dir()

    # Synthetic logs

    def count_baskets(self, million_lines: int = DEFAULT_MILLION_LINES) -> int:
        """Return the number of baskets in a synthetic log of that size, after scaling."""
        return round(million_lines * self.scale * BASKETS_PER_MILLION_LINES)

    def build_synthetic(
        self,
        million_lines: int = DEFAULT_MILLION_LINES,
        min_support: float = DEFAULT_MIN_SUPPORT,
        *,
        item_count: int = DEFAULT_ITEM_COUNT,
        seed: int = 1,
    ) -> Workload:
        """Build a log with about ten lines per basket and string keys, in one Parquet file per day."""
        path = self.generate_log(
            f"plain-{item_count}", write_parquet, million_lines, item_count=item_count, seed=seed
        )
        return self._build_synthetic_workload(path, million_lines, min_support)

    def build_with_households(
        self, household_count: int, million_lines: int = DEFAULT_MILLION_LINES, skew_fraction: float = 0
    ) -> Workload:
        """Build a log with the baskets of ``build_synthetic``, plus household and price columns.

        Args:
            household_count: Number of households, before scaling.
            million_lines: Size of the log, before scaling.
            skew_fraction: Fraction of the baskets that are reassigned to a single additional household.
        """

        def write_skewed_parquet(table: pa.Table, path_stem: Path) -> None:
            last_two_digits = pc.utf8_slice_codeunits(table["order_id"], -2).cast("int8").to_numpy()
            is_reassigned = last_two_digits < 100 * skew_fraction
            households = pc.if_else(is_reassigned, "H", table["household"])
            column_index = table.column_names.index("household")
            write_parquet(table.set_column(column_index, "household", households), path_stem)

        path = self.generate_log(
            f"households-{household_count}-{skew_fraction}",
            write_skewed_parquet,
            million_lines,
            household_count=round(household_count * self.scale),
        )
        return self._build_synthetic_workload(path, million_lines, DEFAULT_MIN_SUPPORT)

    def build_catalogue_config(self) -> dict[str, str]:
        """Return a ``catalogue`` section for the synthetic logs: 500 types of 100 items, in 20 aisles."""

        def write_dataset(directory: Path) -> None:
            item_numbers = np.arange(DEFAULT_ITEM_COUNT)
            type_numbers = item_numbers // 100
            columns = {
                "sku": format_ids("SKU", item_numbers, digit_count=7),
                "type": type_numbers,
                "aisle": type_numbers // 25,
            }
            write_parquet(pa.table(columns), directory / "all")

        return {"path": self._ensure_dataset("products", write_dataset), "item": "sku"}

    def build_in_format(self, name: str, write_table: TableWriter, **input_config: Any) -> Workload:
        """Build the default synthetic log with another writer. ``input_config`` overrides ``input`` keys."""
        path = self.generate_log(_to_directory_name(name), write_table)
        return self.build_synthetic().derive(name, input={"path": path, **input_config})

    def build_csv(self) -> Workload:
        """Build the default synthetic log as one CSV file per day."""
        return self.build_in_format("CSV", write_csv)

    def build_single_csv(self) -> Workload:
        """Build the default synthetic log as a single CSV file."""

        def convert_dataset(source_path: str, directory: Path) -> None:
            write_csv(pq.read_table(source_path, partitioning=None), directory / "log")

        return self._convert_default_log("One CSV", "one-csv", convert_dataset)

    def build_shuffled(self) -> Workload:
        """Build the default synthetic log with its rows in random order."""

        def convert_dataset(source_path: str, directory: Path) -> None:
            lines = pq.read_table(source_path, columns=["order_id", "sku"]).combine_chunks()
            permutation = np.random.default_rng(1).permutation(len(lines))
            for file_index, row_indices in enumerate(np.array_split(permutation, SHUFFLED_FILE_COUNT)):
                write_parquet(lines.take(row_indices), directory / f"part-{file_index}")

        return self._convert_default_log("Rows in random order", "ungrouped", convert_dataset)

    def build_delta(self) -> Workload:
        """Build the default synthetic log as a Delta table."""

        def convert_dataset(source_path: str, directory: Path) -> None:
            shutil.copytree(source_path, directory, dirs_exist_ok=True)
            partition_schema = deltalake.Schema([deltalake.Field("dt", "string")])
            deltalake.convert_to_deltalake(
                directory, partition_by=partition_schema, partition_strategy="hive"
            )

        return self._convert_default_log("Delta", "delta", convert_dataset)

    def generate_log(
        self,
        name_prefix: str,
        write_table: TableWriter,
        million_lines: int = DEFAULT_MILLION_LINES,
        *,
        item_count: int = DEFAULT_ITEM_COUNT,
        household_count: int = 0,
        seed: int = 1,
    ) -> str:
        """Generate a synthetic log with a partition per day, unless it is cached, and return its path.

        The cache key consists of ``name_prefix``, the size and ``seed``. So ``name_prefix`` must be unique
        for each combination of ``write_table``, ``item_count`` and ``household_count``.
        """

        def write_dataset(directory: Path) -> None:
            daily_tables = generate_daily_tables(
                build_numbered_catalog(item_count, seed),
                basket_count=self.count_baskets(million_lines),
                household_count=household_count,
                seed=seed,
            )
            for file_index, (date, table) in enumerate(daily_tables):
                partition_directory = directory / f"dt={date}"
                partition_directory.mkdir(exist_ok=True)
                write_table(table, partition_directory / f"part-{file_index}")

        return self._ensure_dataset(f"{name_prefix}-{million_lines * self.scale:g}-{seed}", write_dataset)

    # Public datasets

    def list_public(self) -> list[Workload]:
        """Return the standard workloads on public datasets, or an empty list if those are unavailable."""
        if not self.has_public_data:
            return []
        return [self.build_online_retail(), self.build_fimi("retail", 0.0001), self.build_fimi("chess", 0.5)]

    def build_online_retail(self) -> Workload:
        """Build a workload on UCI Online Retail, without its returns and cancellations."""
        return build_workload(
            "Online Retail",
            min_support=0.005,
            path=str(self._get_public_path("online-retail/by-day")),
            basket="InvoiceNo",
            item="StockCode",
            where="Quantity > 0 AND InvoiceNo NOT LIKE 'C%'",
        )

    def build_fimi(self, dataset_name: str, min_support: float) -> Workload:
        """Build a workload on a dataset of the FIMI repository, such as "chess"."""
        path = self._get_public_path(f"fimi/{dataset_name}.dat.gz")
        return build_workload(f"FIMI {dataset_name}", min_support, path=str(path), layout="baskets")

    def build_groceries(
        self, name: str, extra_baskets: list[list[str]], **itemsets_config: float
    ) -> Workload:
        """Build a workload of two files: the Groceries dataset, and ``extra_baskets``.

        If the first of ``extra_baskets`` is a basket of Groceries, it is removed from the first file.
        """

        def write_dataset(directory: Path) -> None:
            baskets = self.read_groceries()
            if extra_baskets:
                baskets = [basket for basket in baskets if basket != extra_baskets[0]]
            _write_baskets(directory / "1.csv", baskets)
            _write_baskets(directory / "2.csv", extra_baskets)

        path = self._ensure_dataset(_to_directory_name(name), write_dataset)
        config = {
            "input": {"path": path, "layout": "baskets"},
            "itemsets": itemsets_config,
            "rules": DEFAULT_RULES_CONFIG,
        }
        return Workload(name, config)

    def read_groceries(self) -> list[list[str]]:
        """Return the baskets of the Groceries dataset."""
        lines = self._get_public_path("groceries/groceries.csv").read_text().splitlines()
        return [line.split(",") for line in lines]

    # Conversion and caching

    def convert_to_lines(self, workload: Workload, dataset_name: str | None = None) -> Workload:
        """Convert a workload's input to Parquet with the columns basket and item, which every peer can read.

        Args:
            workload: Its name and its ``itemsets`` and ``rules`` sections are kept.
            dataset_name: The subdirectory of the work directory. By default it derives from the name.
        """

        def write_dataset(directory: Path) -> None:
            measure_program("export_lines", self.runner.write_config(workload), directory)

        path = self._ensure_dataset(dataset_name or _to_directory_name(workload.name), write_dataset)
        config = {
            "input": {"path": path, "basket": "basket", "item": "item"},
            "itemsets": workload.config["itemsets"],
            "rules": workload.config["rules"],
        }
        return Workload(workload.name, config)

    def _get_public_path(self, relative_path: str) -> Path:
        if self.data_directory is None:
            raise ValueError(f"Cannot locate {relative_path}: data_directory is None.")
        return self.data_directory / relative_path

    def _build_synthetic_workload(self, path: str, million_lines: int, min_support: float) -> Workload:
        name = f"{million_lines * self.scale:g} million lines"
        return build_workload(name, min_support, path=path, basket="order_id", item="sku")

    def _convert_default_log(
        self, name: str, name_prefix: str, convert_dataset: Callable[[str, Path], None]
    ) -> Workload:
        """Build a workload on the output of ``convert_dataset(default_log_path, output_directory)``."""
        source = self.build_synthetic()
        dataset_name = f"{name_prefix}-{DEFAULT_MILLION_LINES * self.scale:g}"
        path = self._ensure_dataset(
            dataset_name, lambda directory: convert_dataset(source.input_path, directory)
        )
        return source.derive(name, input={"path": path})

    def _ensure_dataset(self, dataset_name: str, write_dataset: Callable[[Path], None]) -> str:
        """Return a dataset's path. If it does not exist, call ``write_dataset`` with an empty directory.

        That directory is renamed when it is complete, so an interrupted write is never reused.
        """
        dataset_directory = self.runner.work_directory / dataset_name
        if not dataset_directory.exists():
            staging_directory = self.runner.work_directory / "staging"
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir()
            write_dataset(staging_directory)
            staging_directory.rename(dataset_directory)
        return str(dataset_directory)


def build_workload(name: str, min_support: float, **input_config: Any) -> Workload:
    """Build a workload with ``input_config`` as its ``input`` section, and the default ``rules`` section."""
    config = {
        "input": input_config,
        "itemsets": {"min_support": min_support},
        "rules": DEFAULT_RULES_CONFIG,
    }
    return Workload(name, config)


def _to_directory_name(workload_name: str) -> str:
    return "".join(character if character.isalnum() else "-" for character in workload_name.lower())


def _write_baskets(path: Path, baskets: list[list[str]]) -> None:
    path.write_text("".join(",".join(basket) + "\n" for basket in baskets))
