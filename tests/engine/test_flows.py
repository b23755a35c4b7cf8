"""The operations that every engine implements."""

import tempfile

import numpy as np

from armspark import ErrorCode, LimitError
from tests.support.engines import every_engine, parametrize_engines
from tests.support.errors import raises_error


@every_engine
def test_shuffle_delivers_values_to_addressed_tasks_in_task_order(engine):
    def address_values(senders):
        return [(receiver, (receiver, sender)) for sender in senders for receiver in (0, 2, 3)]

    shuffled = engine.create_tasks(3).map_partitions(address_values).shuffle(4)
    values_by_task = shuffled.map_partitions(lambda values: [sorted(values)]).collect()

    assert values_by_task == [
        [(0, 0), (0, 1), (0, 2)],
        [],
        [(2, 0), (2, 1), (2, 2)],
        [(3, 0), (3, 1), (3, 2)],
    ]


@every_engine
def test_shuffle_value_larger_than_transport_piece_arrives_intact(engine):
    length = 2_100_000

    def address_arrays(task_indices):
        return [(1 - task_index, np.arange(length) + task_index) for task_index in task_indices]

    def summarize_arrays(arrays):
        return [(len(array), int(array.sum())) for array in arrays]

    shuffled = engine.create_tasks(2).map_partitions(address_arrays).shuffle(2)
    summaries = shuffled.map_partitions(summarize_arrays).collect()

    assert summaries == [(length, length * (length + 1) // 2), (length, length * (length - 1) // 2)]


@parametrize_engines("embedded", "spark", slow=["connect"])
def test_persist_computes_values_once_and_selects_by_tag(engine, tmp_path):
    def tag_values(task_indices):
        for task_index in task_indices:
            tempfile.mkdtemp(dir=tmp_path)  # counts the executions, in any process
            yield 0, task_index
            yield 1, -task_index

    with engine.create_tasks(2).map_partitions(tag_values).persist() as select_tag:
        values = [select_tag(tag).collect() for tag in (1, 0, 1)]

    assert values == [[0, -1], [0, 1], [0, -1]]
    assert len(list(tmp_path.iterdir())) == 2


@every_engine
def test_broadcast_small_and_large_values_reach_tasks_and_driver(engine):
    def create_arrays(task_indices):
        return [np.ones(200_000 + task_index) for task_index in task_indices]

    driver_broadcast = engine.broadcast([np.ones(3), np.ones(300_000)])
    flow_broadcast = engine.create_tasks(2).map_partitions(create_arrays).broadcast()

    def sum_broadcasts(task_indices):
        return [[int(array.sum()) for array in (*driver_broadcast, *flow_broadcast)]]

    sums_by_task = engine.create_tasks(2).map_partitions(sum_broadcasts).collect()

    assert sums_by_task == [[3, 300_000, 200_000, 200_001]] * 2
    assert len(driver_broadcast[1]) == 300_000
    driver_broadcast.close()
    flow_broadcast.close()


@every_engine
def test_collect_task_error_keeps_class_code_message_hint_and_fields(engine):
    # On Spark, the error travels as JSON in a stack trace, so the values have characters to escape.
    message = 'too many\nin "café" {1}'
    hint = "Ask for fewer."
    fields = {"limit": 10**10, "ratio": 0.5, "segment": {"store": None}, "items": ["a\\b", "}"]}

    def raise_limit_error(task_indices):
        raise LimitError(ErrorCode.TOO_MANY_RULES, message, hint=hint, **fields)

    with raises_error(ErrorCode.TOO_MANY_RULES) as exception_info:
        engine.create_tasks(2).map_partitions(raise_limit_error).collect()

    error = exception_info.value
    assert type(error) is LimitError
    assert error.code is ErrorCode.TOO_MANY_RULES
    assert (error.message, error.hint, error.fields) == (message, hint, fields)
    assert str(error) == f"{message}\n{hint}"
