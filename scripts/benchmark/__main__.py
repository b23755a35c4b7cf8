"""Benchmark armspark against other libraries, and print Markdown tables. Run it on an idle machine."""

import argparse
import tempfile
from pathlib import Path

import yaml

from scripts.benchmark.formatting import format_markdown_table
from scripts.benchmark.performance_page import draw_peers_chart, replace_table
from scripts.benchmark.runner import Runner, Workload
from scripts.benchmark.suites.peers import compare_with_mllib, compare_with_pyfim
from scripts.benchmark.suites.registry import SUITES
from scripts.benchmark.suites.scaling import build_stage_row
from scripts.benchmark.workloads import DEFAULT_RULES_CONFIG, WorkloadFactory
from scripts.paths import REPOSITORY_ROOT

PAGE_PATH = REPOSITORY_ROOT / "docs" / "performance.md"
CHART_PATH = REPOSITORY_ROOT / "docs" / "performance.png"
QUICK_SCALE = 1 / 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: {', '.join(SUITES)}")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="run each job once, on 1/30 of the synthetic data; the default suite is then peers",
    )
    parser.add_argument(
        "--conf", type=Path, help="benchmark this configuration instead; its output.path is not written to"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=REPOSITORY_ROOT.parent / "shared" / "data",
        help="directory of the public datasets; if it does not exist, only synthetic logs are used",
    )
    parser.add_argument(
        "--work",
        type=Path,
        default=REPOSITORY_ROOT / "build" / "bench",
        help="directory for the generated logs (13 GB)",
    )
    parser.add_argument("--write", action="store_true", help="write the results to docs/performance.md")

    arguments = parser.parse_args()
    unknown_suites = set(arguments.suites) - set(SUITES)
    if unknown_suites:
        parser.error(f"no such suite: {', '.join(sorted(unknown_suites))}")
    if arguments.write and (arguments.quick or arguments.conf):
        parser.error("--write cannot be combined with --quick or --conf")
    return arguments


def run_suite(suite_name: str, runner: Runner, workloads: WorkloadFactory, *, update_docs: bool) -> None:
    """Run one suite and print its table. With ``update_docs``, also write it to docs/performance.md."""
    rows = list(SUITES[suite_name](runner, workloads))
    if not rows:
        return
    print(f"## {suite_name}\n\n{format_markdown_table(rows)}", flush=True)
    if update_docs:
        replace_table(PAGE_PATH, suite_name, rows)
        if suite_name == "peers":
            draw_peers_chart(CHART_PATH, rows)


def benchmark_config_file(config_path: Path, runner: Runner, workloads: WorkloadFactory) -> None:
    """Measure a user's job, then compare it with the peers, using only the settings that they support."""
    workload = Workload(config_path.name, yaml.load(config_path.read_bytes(), yaml.BaseLoader))
    measurement = runner.measure_warm(workload)
    print(format_markdown_table([build_stage_row(workload, measurement)]))

    min_count = measurement.results["min_count"]  # None if the job has segments.
    settings = measurement.results["settings"]
    if min_count is None or "max_length" in settings["itemsets"]:
        print("The peers are not run: the comparison supports neither segments nor max_length.")
        return

    comparable_sections = {
        "itemsets": {"min_count": min_count},
        "rules": DEFAULT_RULES_CONFIG | {"min_confidence": settings["rules"]["min_confidence"]},
    }
    comparable_workload = Workload(workload.name, workload.config | comparable_sections)
    with tempfile.TemporaryDirectory(dir=runner.work_directory) as temporary_directory:
        dataset_name = f"{Path(temporary_directory).name}/lines"
        lines_workload = workloads.convert_to_lines(comparable_workload, dataset_name)
        print(format_markdown_table([compare_with_pyfim(runner, lines_workload)]))
        print(format_markdown_table([compare_with_mllib(runner, lines_workload, partition_count=64)]))


def main() -> None:
    arguments = parse_arguments()
    work_directory = arguments.work.resolve()
    work_directory.mkdir(parents=True, exist_ok=True)
    if arguments.quick:
        runner = Runner(work_directory, repeat_count=1)
        workloads = WorkloadFactory(runner, data_directory=None, scale=QUICK_SCALE)
        default_suites = ["peers"]
    else:
        runner = Runner(work_directory, repeat_count=3)
        workloads = WorkloadFactory(runner, arguments.data.resolve(), scale=1)
        default_suites = list(SUITES)

    # With two chunks, both passes of SON run, so the kernels of both are compiled.
    warmup_workload = workloads.build_synthetic(1).derive("Fill the kernel cache", son={"chunks": 2})
    runner.measure_once(warmup_workload)

    if arguments.conf:
        benchmark_config_file(arguments.conf, runner, workloads)
        return
    for suite_name in arguments.suites or default_suites:
        # The machine's speed drifts, so each suite gets a new runner, which measures the baselines again.
        suite_runner = Runner(work_directory, runner.repeat_count)
        run_suite(suite_name, suite_runner, workloads, update_docs=arguments.write)


if __name__ == "__main__":
    main()
