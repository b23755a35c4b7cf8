"""Fixtures that write input files under ``tmp_path / "log"`` and read them, without mining."""

import gzip
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from armspark.baskets.assembly import pack_baskets, validate_scan
from armspark.config.sections import BasketsConfig, CatalogueConfig, InputConfig
from armspark.config.validation import validate_section
from armspark.config.values import parse_date
from armspark.engine.base import SideOutput, Tuning
from armspark.inputs.log import TransactionDataset, open_dataset
from armspark.model.scan_metrics import ScanMetrics


@dataclass
class ScanResult:
    dataset: TransactionDataset
    lines: list[dict]
    metrics: ScanMetrics
    notes: list[str]
    task_count: int

    @property
    def baskets(self):
        """The set of items of each key. A key of several columns is a tuple, with the segments first."""
        baskets = defaultdict(set)
        for line in self.lines:
            key = tuple(value for name, value in line.items() if name.startswith(("segment", "key")))
            if any(value is not None for value in key):
                baskets[key if len(key) > 1 else key[0]] |= {line["item"]} - {None}
        return dict(baskets)


class BasketList(list):
    """Assembled baskets in ascending order. Each is a string of its sorted items, separated by spaces."""

    metrics: ScanMetrics
    notes: list[str]


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text, bytes, a dictionary of Parquet columns or a list of worksheet rows."""

    def write_content(name, content, **parquet_options):
        path = tmp_path / "log" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path, **parquet_options)
        elif isinstance(content, list):
            with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm"}) as workbook:
                sheet = workbook.add_worksheet()
                for row_index, row in enumerate(content):
                    sheet.write_row(row_index, 0, row)
        else:
            data = content.encode() if isinstance(content, str) else content
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write_content


@pytest.fixture
def open_input(engine, tmp_path):
    """A function that opens the written files, or ``frame``. The default columns are order and sku."""

    def open_with_defaults(frame=None, *, engine=engine, date=None, catalogue=None, exclude=(), **settings):
        if settings.get("layout", "lines") == "lines":
            settings = {"basket": "order", "item": "sku"} | settings
        if frame is None and "table" not in settings:
            settings = {"path": tmp_path / "log"} | settings
        config = validate_section(InputConfig if frame is None else BasketsConfig, settings)
        catalogue_config = validate_section(CatalogueConfig, catalogue) if catalogue else None
        run_date = parse_date(date) if date else None
        return open_dataset(engine, config, catalogue_config, run_date, exclude, frame)

    return open_with_defaults


@pytest.fixture
def scan_dataset():
    """A function that reads the lines of an open dataset, and returns a ``ScanResult``."""

    def collect_lines(dataset):
        with dataset.check_unchanged_on_error():
            outputs = dataset.lines.collect()
        lines = []
        metrics = ScanMetrics()
        task_count = 0
        for output in outputs:
            if isinstance(output, SideOutput):
                metrics.add(output.value)
                task_count += 1
            else:
                lines += output.to_pylist()
        return ScanResult(dataset, lines, metrics, dataset.validate_scan(metrics), task_count)

    return collect_lines


@pytest.fixture
def scan_input(open_input, scan_dataset):
    """A function that takes the arguments of ``open_input``, and returns a ``ScanResult``."""
    return lambda frame=None, **settings: scan_dataset(open_input(frame, **settings))


@pytest.fixture
def scan_with_spark_reader(scan_input, spark, viewfs):
    """``scan_input`` through Hadoop and Spark's own reader, which otherwise reads only wide remote files."""
    from armspark.engine.spark.engine import create_spark_engine

    engine = create_spark_engine(spark, Tuning(max_fetch_bytes_per_line=0))
    return lambda path=f"{viewfs}/log", **settings: scan_input(engine=engine, path=path, **settings)


@pytest.fixture(params=["arrow", "spark"])
def scan_with_each_reader(request):
    """``scan_input`` on the embedded engine, then ``scan_with_spark_reader``."""
    return request.getfixturevalue("scan_input" if request.param == "arrow" else "scan_with_spark_reader")


@pytest.fixture
def read_baskets(open_input, engine):
    """A function that takes the arguments of ``open_input``, and returns a ``BasketList``."""

    def assemble_baskets(frame=None, *, engine=engine, **settings):
        dataset = open_input(frame, engine=engine, **settings)
        with dataset.check_unchanged_on_error():
            buckets = pack_baskets(engine, dataset).collect()
        baskets = BasketList()
        for bucket in buckets:
            for start, end in pairwise(bucket.offsets):
                items = bucket.items.take(bucket.item_codes[start:end]).to_pylist()
                baskets.append(" ".join(sorted(map(str, items))))
        baskets.sort()
        baskets.metrics, baskets.notes = validate_scan(dataset, [bucket.metrics for bucket in buckets])
        return baskets

    return assemble_baskets
