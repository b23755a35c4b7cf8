"""The ``shop`` fixture, which runs mine, recommend and evaluate from one configuration."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import armspark
from tests.support.engines import use_engine
from tests.support.mining import run_job, write_config


class Shop:
    """A directory with a training log for mine, and a new log for recommend and evaluate.

    Attributes:
        config: The configuration of all three jobs. A test may change it before it runs one.
        output_directories: The output directory of each job, by the job's name.
    """

    def __init__(self, engine, directory, run_command):
        self._engine = engine
        self._run_command = run_command
        self.directory = directory
        self.training_log_path = directory / "training.parquet"
        self.new_log_path = directory / "new.parquet"
        self.catalogue_path = directory / "products.csv"
        self.output_directories = {
            "mine": directory / "out",
            "recommend": directory / "recs",
            "evaluate": directory / "scores",
        }
        self.config = {
            "input": {"path": str(self.training_log_path), "basket": "receipt", "item": "sku"},
            "itemsets": {"min_count": 2},
            "rules": {"min_confidence": 0.2},
            "output": {"path": str(self.output_directories["mine"])},
        }
        for job in ("recommend", "evaluate"):
            self.config[job] = {
                "input": {"path": str(self.new_log_path)},
                "output": str(self.output_directories[job]),
            }

    def write_training_log(self, baskets, **options):
        """Write the input of mine. ``options`` are those of ``_write_log``."""
        _write_log(self.training_log_path, baskets, **options)

    def write_new_log(self, baskets, **options):
        """Write the input of recommend and evaluate. ``options`` are those of ``_write_log``."""
        _write_log(self.new_log_path, baskets, **options)

    def write_catalogue(self, lines, **settings):
        """Write the ``lines`` of a CSV file, and configure it as the catalogue, with further ``settings``."""
        self.catalogue_path.write_text("".join(f"{line}\n" for line in lines))
        self.config["catalogue"] = {"path": str(self.catalogue_path), "item": "sku", **settings}

    def write_config(self):
        return write_config(self.directory, self.config)

    def run_job(self, job, *overrides):
        """Run ``job`` through ``armspark.run``, and return the published run."""
        run = run_job(self._engine, self.write_config(), *overrides, job=job)
        assert run.manifest["engine"] == self._engine.name
        return run

    def run_job_command(self, job, *overrides):
        """Run ``job`` through the command, and return the published run and the printed summary."""
        options = ["--set", *overrides] if overrides else []
        with use_engine(self._engine):
            result = self._run_command(job, self.write_config(), *options)
        run = armspark.load(self.output_directories[job])
        assert run.manifest["engine"] == self._engine.name
        return run, result.out

    def list_run_directories(self, job):
        return list(self.output_directories[job].glob("runs/*"))


def _write_log(path, baskets, first_receipt=0, item_type=None, **column_functions):
    """Write a Parquet file with a row for each item of each basket.

    Args:
        path: The file to write.
        baskets: Iterables of items. An empty one gets one row, with a null item.
        first_receipt: The key of the first basket. The others are numbered consecutively.
        item_type: The Arrow type of the items. By default it is inferred.
        column_functions: For each further column, a function of the row's receipt and item.
    """
    lines = [
        (receipt, item)
        for receipt, basket in enumerate(baskets, first_receipt)
        for item in sorted(basket) or [None]
    ]
    columns = {
        "receipt": [receipt for receipt, _ in lines],
        "sku": pa.array([item for _, item in lines], item_type),
    }
    for name, compute_value in column_functions.items():
        columns[name] = [compute_value(receipt, item) for receipt, item in lines]
    pq.write_table(pa.table(columns), path)


@pytest.fixture
def shop(engine, tmp_path, run_command):
    return Shop(engine, tmp_path, run_command)
