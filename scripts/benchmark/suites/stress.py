"""Measure worst-case inputs: those with too many SON candidates, and those with too many results."""

from collections.abc import Iterator

from scripts.benchmark.formatting import Row, format_duration, format_gigabytes, format_time_ratio
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.workloads import WorkloadFactory

CHUNK_COUNTS = (1, 2, 4, 16)
LIMIT_EXCEEDED_EXIT_STATUS = 3


def benchmark_candidate_explosion(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Compare each worst-case input, at several chunk counts, with the unmodified Groceries dataset."""
    if not workloads.has_public_data:
        return
    baseline = runner.measure_warm(workloads.build_groceries("Groceries", [], min_count=10))
    for workload in iter_candidate_explosion_workloads(workloads):
        measurements = {}
        for chunk_count in CHUNK_COUNTS:
            measurements[chunk_count] = runner.measure_once(workload.derive(son={"chunks": chunk_count}))

        row = {"Input": workload.name, "Itemsets": f"{measurements[1].results['itemsets']:,}"}
        for chunk_count, measurement in measurements.items():
            row[f"Chunks: {chunk_count}"] = format_time_ratio(measurement, baseline)
        yield row


def benchmark_limit_errors(runner: Runner, workloads: WorkloadFactory) -> Iterator[Row]:
    """Measure the time and memory that a job uses before it fails with a limit error."""
    if not workloads.has_public_data:
        return
    for workload in iter_over_limit_workloads(workloads):
        measurement = runner.measure_once(workload, expected_status=LIMIT_EXCEEDED_EXIT_STATUS)
        yield {
            "Input": workload.name,
            "Refused after": format_duration(measurement),
            "Memory": format_gigabytes(measurement.peak_bytes),
        }


def iter_candidate_explosion_workloads(workloads: WorkloadFactory) -> Iterator[Workload]:
    """Yield workloads with few frequent itemsets, on which a naive SON generates billions of candidates."""
    # Each kit item is frequent, but every combination of them is one basket below min_count.
    kit_items = _generate_item_names("kit", 40)
    single_item_baskets = [[item] for item in kit_items]
    kit_baskets = [kit_items] * 299 + single_item_baskets * 50
    yield workloads.build_groceries("A 40-item kit, one basket short", kit_baskets, min_count=300)

    part_items = _generate_item_names("part", 1000)
    frequent_kit_baskets = [part_items[:12]] * 300
    yield workloads.build_groceries(
        "That and a frequent 12-item kit", kit_baskets + frequent_kit_baskets, min_count=300
    )

    # Each large basket omits a different part, and the single-item baskets make every part frequent.
    large_baskets = [part_items[:index] + part_items[index + 1 :] for index in range(9)]
    single_item_baskets = [[item] for item in part_items]
    yield workloads.build_groceries(
        "Nine orders of 1,000 items", large_baskets + single_item_baskets * 2, min_count=10
    )

    grocery_baskets = workloads.read_groceries()
    grocery_items = sorted(set().union(*grocery_baskets))
    oversized_basket = (grocery_items + _generate_item_names("rare", 50_000)) * 20
    yield workloads.build_groceries("A basket of a million rows", [oversized_basket], min_count=10)

    longest_basket = max(grocery_baskets, key=len)
    yield workloads.build_groceries(
        "Groceries, its longest basket in a file of its own", [longest_basket], min_support=0.01
    )

    yield workloads.build_online_retail().derive(
        "Online Retail by country",
        input={"segment_by": "Country"},
        itemsets={"min_support": 0.02, "min_count": 10},
    )


def iter_over_limit_workloads(workloads: WorkloadFactory) -> Iterator[Workload]:
    """Yield workloads that have more itemsets or rules than the default limits allow."""
    online_retail = workloads.build_online_retail()
    window = {"column": "InvoiceDate", "from": "2011-11-12", "to": "2011-12-09"}
    last_28_days = online_retail.derive("Online Retail's last 28 days at 0.005", input={"window": window})
    yield last_28_days
    yield last_28_days.derive(
        "The same at 0.01, any consequent",
        itemsets={"min_support": 0.01},
        rules={"max_consequent_length": None},
    )
    yield online_retail.derive(
        "Online Retail by country at 0.02",
        input={"segment_by": "Country"},
        itemsets={"min_support": 0.02},
    )
    kit_items = _generate_item_names("kit", 40)
    yield workloads.build_groceries(
        "Groceries and two baskets of 40 items", [kit_items, kit_items], min_count=2
    )


def _generate_item_names(prefix: str, item_count: int) -> list[str]:
    return [f"{prefix} {number}" for number in range(item_count)]
