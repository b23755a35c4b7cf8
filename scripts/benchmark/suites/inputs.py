"""Compare data shapes, file formats and layouts with the default Parquet log."""

from collections.abc import Iterator

from scripts.benchmark import writers
from scripts.benchmark.comparison import compare_workloads
from scripts.benchmark.formatting import Row
from scripts.benchmark.measurement import measure_program
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory, build_workload

# The workloads on which Spark's reader is also measured, with the name of the format in Spark.
SPARK_FORMAT_BY_WORKLOAD = {"CSV": "csv", "JSON lines": "json", "ORC": "orc"}


def benchmark_data_shapes(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Vary the item count, key type, file count and row order of the Parquet log."""
    baseline = workloads.build_synthetic()
    for workload in _iter_shape_workloads(workloads):
        yield compare_workloads(runner, workload, baseline)


def benchmark_formats(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Vary the filters, file format and layout of the input."""
    baseline = workloads.build_synthetic()
    for workload in _iter_format_workloads(workloads):
        row = compare_workloads(runner, workload, baseline)
        spark_format = SPARK_FORMAT_BY_WORKLOAD.get(workload.name)
        if spark_format is not None:
            spark_scan = measure_program("spark_scan", workload.input_path, spark_format)
            row["Spark's scan alone"] = f"{spark_scan.results['seconds']:.1f} s"
        yield row

    for workload in workloads.list_public():
        text_workload = workload.derive(f"{workload.name}, gzipped text")
        yield compare_workloads(runner, text_workload, workloads.convert_to_lines(workload))


def _iter_shape_workloads(workloads: WorkloadFactory) -> Iterator[Workload]:
    yield workloads.build_synthetic(seed=2).derive("Another seed")
    yield workloads.build_synthetic(item_count=1_000_000).derive("A million distinct items")
    yield workloads.build_synthetic().derive("Composite key", input={"basket": ["store", "order_id"]})
    yield workloads.build_in_format("Integer keys and items", writers.write_integer_parquet)
    yield workloads.build_in_format("3,000 small files", writers.write_small_parquet_files)
    yield workloads.build_shuffled()


def _iter_format_workloads(workloads: WorkloadFactory) -> Iterator[Workload]:
    # These filters keep every row, so only their overhead is measured.
    parquet = workloads.build_synthetic()
    yield parquet.derive("Parquet with a `where`", input={"where": "store != 'none'"})
    yield parquet.derive("Parquet with a `basket_where`", input={"basket_where": "store != 'none'"})
    yield parquet.derive("Parquet with a window", input={"window": {"column": "dt", "from": "2000-01-01"}})

    yield workloads.build_in_format("ORC", writers.write_orc)
    yield workloads.build_csv()
    yield workloads.build_in_format("CSV, gzipped", writers.write_gzipped_csv)
    yield workloads.build_in_format("JSON lines", writers.write_json_lines)

    yield workloads.build_in_format("Baskets as arrays", writers.write_basket_arrays, layout="baskets")
    text_config = {"layout": "baskets", "basket": None, "item": None}
    yield workloads.build_in_format("Baskets as text lines", writers.write_basket_text, **text_config)
    yield workloads.build_in_format(
        "Baskets as text lines, with a header and row numbers",
        writers.write_numbered_basket_text,
        **text_config,
    )
    yield workloads.build_in_format(
        "Cells such as `a, b`, in CSV", writers.write_delimited_cells, layout="baskets"
    )
    yield workloads.build_in_format(
        "Cells such as `['a', 'b']`, in CSV", writers.write_python_list_cells, layout="baskets"
    )

    yield workloads.build_in_format("Excel workbooks", writers.write_workbook)
    yield workloads.build_delta()

    yield build_workload(
        "Attributes, 10 columns of CSV",
        min_support=0.01,
        path=workloads.generate_log("attributes", writers.write_attribute_csv, item_count=200),
        layout="attributes",
        basket="order_id",
    )
    yield build_workload(
        "One-hot, 200 columns",
        min_support=0.01,
        path=workloads.generate_log("one-hot", writers.write_one_hot_parquet, item_count=200),
        layout="one_hot",
        basket="order_id",
    )
