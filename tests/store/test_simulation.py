"""Jobs overlap, fail and are killed in a seeded order. After every step, the latest run must be correct."""

import datetime
import itertools
import json
import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

from armspark import ArmsparkError, CheckError
from armspark.config.sections import Config
from armspark.engine.embedded import EmbeddedEngine
from armspark.inputs.log import open_dataset
from armspark.jobs.mine import MineJob
from armspark.jobs.rules import RulesJob
from armspark.store import retention, writer
from armspark.store.runs import open_run
from tests.store.simulation import REMOTE_PREFIX, Fault, JobKilled, JobThread, Scheduler, patch_file_system

JOB_COUNT = 12
MAX_CONCURRENT_JOBS = 3
JOB_START_PROBABILITY = 0.1  # in each step
FIRST_DAY = 5
SCENARIOS = ["next_day", "rerun", "backfill", "rules", "read", "bad_input"]
# Few steps commit or link a run, and they matter most, so they get this many times the fault rate.
CRITICAL_FAULT_RATE_FACTOR = 8


class RedirectedMineJob(MineJob):
    """Reads ``log_path`` in place of ``input.path``, so that jobs with equal settings have different data."""

    def __init__(self, engine, config, date, log_path):
        super().__init__(engine, config, date)
        self._log_path = log_path

    def create_dataset(self):
        input_config = self.config.input.model_copy(update={"path": (str(self._log_path),)})
        return open_dataset(self.engine, input_config)


class SimulatedJob(JobThread):
    """A job, and what its file operations reveal. Nothing here is taken from its manifest.

    Attributes:
        name: ``mine``, ``rules``, or ``read`` for a reader.
        day: The run's day of January 2026.
        basket_count: Unique to each log, so that a table shows which log it came from.
        has_bad_input: Whether its log yields no rules, and so fails ``checks.rules``.
        run_directory: None until the job creates its marker.
        mining_job: The job that counted the itemsets. For ``rules`` it is another one.
        commit_index: Its position in the order in which the jobs started to write their manifests.
        is_published: Whether its manifest has ever been complete.
    """

    def __init__(self, simulation, name, day, basket_count, has_bad_input):
        super().__init__()
        self._simulation = simulation
        self.name = name
        self.day = day
        self.basket_count = basket_count
        self.has_bad_input = has_bad_input
        self.run_directory = None
        self.mining_job = self
        self.commit_index = None
        self.is_published = False

    @property
    def sort_key(self):
        return self.day, self.mining_job.commit_index, self.commit_index

    @property
    def is_at_critical_step(self):
        operation = self.pending_operation
        if operation is None or operation.name == "open_file":
            return False
        return operation.path.name in ("manifest.json", "latest")

    def record_operation(self, operation):
        super().record_operation(operation)
        path = operation.path
        if operation.name == "create_file" and path.name == "_in_progress":
            self.run_directory = path.parent
        if operation.name == "create_file" and path.name == "manifest.json":
            self.commit_index = next(self._simulation.commit_counter)
        # The first itemsets table that a rules job touches is that of its source run.
        if self.name == "rules" and path.name == "itemsets" and self.mining_job is self:
            source_job = self._simulation.find_job(path.parent.name)
            self.mining_job = source_job.mining_job
            self.day = source_job.day
            self.basket_count = source_job.basket_count


class Simulation:
    """The jobs of one output directory, and the invariants that must hold between their steps."""

    def __init__(self, directory, path_prefix):
        self.directory = directory
        self.output_directory = directory / "out"
        self.output_path = f"{path_prefix}{self.output_directory}"
        self.scheduler = Scheduler()
        self.jobs = []
        self.commit_counter = itertools.count()
        self._expected_latest_job = None

    def start_job(self, name, day, keep_runs=None, *, has_bad_input=False):
        job = SimulatedJob(self, name, day, 10 + len(self.jobs), has_bad_input)
        self.jobs.append(job)
        if name == "read":
            function = self._read_latest_run
        elif name == "rules":
            function = RulesJob(EmbeddedEngine(slot_count=1), self._build_config(keep_runs)).execute
        else:
            log_path = self.directory / f"{job.basket_count}.csv"
            log_path.write_text(("tea\n" if has_bad_input else "tea,jam\n") * job.basket_count)
            date = datetime.date(2026, 1, day)
            config = self._build_config(keep_runs)
            function = RedirectedMineJob(EmbeddedEngine(slot_count=1), config, date, log_path).execute
        self.scheduler.start_job(job, function)
        return job

    def run_step(self, job, fault=None):
        self.scheduler.run_step(job, fault)
        self._assert_invariants()

    def mine_without_faults(self, day, keep_runs=None):
        job = self.start_job("mine", day, keep_runs)
        while not job.is_finished:
            self.run_step(job)
        assert job.error is None
        assert job.is_published
        return job

    def find_job(self, run_name):
        (job,) = (job for job in self.jobs if job.run_directory and job.run_directory.name == run_name)
        return job

    def _build_config(self, keep_runs):
        log_path = str(self.directory / "log.csv")
        return Config(
            input={"path": log_path, "layout": "baskets", "header": False, "skip_columns": 0},
            itemsets={"min_count": 1},
            rules={"min_confidence": 0.5},
            output={"path": self.output_path, "keep_runs": keep_runs},
        )

    def _read_latest_run(self):
        """Assert that a reader gets a run no older than the one that was the latest when it started."""
        latest_job_at_start = self._expected_latest_job
        run = open_run(self.output_path)
        assert self.find_job(run.name).sort_key >= latest_job_at_start.sort_key

    def _assert_invariants(self):
        for job in self.jobs:
            if job.commit_index is not None and has_manifest(job.run_directory):
                job.is_published = True
        published_jobs = [job for job in self.jobs if job.is_published]

        if published_jobs:
            self._expected_latest_job = max(published_jobs, key=lambda job: job.sort_key)
            assert not self._expected_latest_job.has_bad_input
            for path in (self.output_path, f"{self.output_path}/latest"):
                assert open_run(path).name == self._expected_latest_job.run_directory.name

        visible_jobs = {job for job in published_jobs if has_manifest(job.run_directory)}
        link = self.output_directory / "latest"
        if link.is_symlink():
            linked_job = self.find_job(link.resolve().name)
            assert linked_job.is_published
            assert link.resolve() == linked_job.run_directory
            visible_jobs.add(linked_job)
        for job in visible_jobs:
            assert_run_is_complete(job)


def has_manifest(run_directory):
    try:
        return bool(json.loads((run_directory / "manifest.json").read_text()))
    except (OSError, ValueError):
        return False


def assert_run_is_complete(job):
    assert has_manifest(job.run_directory)
    itemsets = pq.ParquetFile(job.run_directory / "itemsets/part-00000.parquet")
    rules = pq.ParquetFile(job.run_directory / "rules/part-00000.parquet")
    expected_row_counts = (1, 0) if job.has_bad_input else (3, 2)
    assert (itemsets.metadata.num_rows, rules.metadata.num_rows) == expected_row_counts
    assert itemsets.read(["freq"], use_threads=False)["freq"][0].as_py() == job.basket_count


def assert_valid_outcome(job, fault_rate):
    if job.error is None:
        assert job.is_published or job.name == "read"
        return
    assert isinstance(job.error, ArmsparkError | OSError | JobKilled), job.error
    assert not (job.is_published and isinstance(job.error, CheckError))
    # Without faults, only bad input fails a job, or the deletion of the run that a rules job is reading.
    assert fault_rate > 0 or job.has_bad_input or job.name == "rules", job.error


def start_random_job(simulation, rng):
    scenario = rng.choice(SCENARIOS)
    backfill_days = rng.randint(1, 3)
    keep_runs = rng.choice([None, 1, 1, 2])
    day = get_current_day(simulation)
    if scenario == "next_day":
        day += 1
    elif scenario == "backfill":
        day -= backfill_days
    name = scenario if scenario in ("rules", "read") else "mine"
    return simulation.start_job(name, day, keep_runs, has_bad_input=scenario == "bad_input")


def get_current_day(simulation):
    return max(job.day for job in simulation.jobs)


def choose_fault(job, fault_rate, rng):
    if job.is_at_critical_step:
        fault_rate *= CRITICAL_FAULT_RATE_FACTOR
    return rng.choice(list(Fault)) if rng.random() < fault_rate else None


def run_random_jobs(simulation, rng):
    """Interleave jobs until ``JOB_COUNT`` have finished, and count their exceptions by class name."""
    fault_rate = rng.choice([0, 0.01, 0.04])
    same_job_probability = rng.choice([0.3, 0.8, 0.95])
    outcome_counts = Counter()
    running_jobs = []
    job = None
    while running_jobs or len(simulation.jobs) < JOB_COUNT:
        can_start_job = len(simulation.jobs) < JOB_COUNT and len(running_jobs) < MAX_CONCURRENT_JOBS
        if can_start_job and (not running_jobs or rng.random() < JOB_START_PROBABILITY):
            running_jobs.append(start_random_job(simulation, rng))
        if job not in running_jobs or rng.random() >= same_job_probability:
            job = rng.choice(running_jobs)

        simulation.run_step(job, choose_fault(job, fault_rate, rng))

        if job.is_finished:
            running_jobs.remove(job)
            assert_valid_outcome(job, fault_rate)
            outcome_counts["success" if job.error is None else type(job.error).__name__] += 1
    return outcome_counts


def run_simulation(simulation, seed, monkeypatch):
    """Run the jobs of ``seed`` and then a recovery, and return what ``run_random_jobs`` does."""
    patch_file_system(monkeypatch, simulation.scheduler, simulation.output_directory)
    # Run directories are read in the order of their names, which must therefore be reproducible.
    timestamps = itertools.count(1_800_000_000)
    monkeypatch.setattr(
        writer, "_get_utc_now", lambda: datetime.datetime.fromtimestamp(next(timestamps), datetime.UTC)
    )

    simulation.mine_without_faults(FIRST_DAY)
    outcome_counts = run_random_jobs(simulation, random.Random(seed))

    # Once the markers have expired, one job without faults removes everything that the others left.
    monkeypatch.setattr(retention, "ABANDONED_RUN_TIMEOUT", datetime.timedelta(seconds=-1))
    last_job = simulation.mine_without_faults(get_current_day(simulation) + 1, keep_runs=1)
    assert list((simulation.output_directory / "runs").iterdir()) == [last_job.run_directory]
    if not simulation.output_path.startswith(REMOTE_PREFIX):
        assert (simulation.output_directory / "latest").resolve() == last_job.run_directory
    return outcome_counts


@pytest.mark.parametrize("path_prefix", ["", REMOTE_PREFIX], ids=["local_disk", "non_atomic_store"])
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 20), marks=pytest.mark.slow)], ids=str)
def test_publish_concurrent_jobs_with_faults_keeps_latest_run_correct(tmp_path, path_prefix, seeds):
    outcome_counts = Counter()

    for seed in seeds:
        print("seed", seed)
        directory = tmp_path / str(seed)
        directory.mkdir()
        with pytest.MonkeyPatch.context() as monkeypatch:
            outcome_counts += run_simulation(Simulation(directory, path_prefix), seed, monkeypatch)

    assert outcome_counts.keys() >= {"success", "CheckError", "JobKilled"}
