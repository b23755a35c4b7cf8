"""Choose the engines that a test runs on, and make the public entry points use a test's engine."""

from contextlib import contextmanager
from unittest import mock

import pytest


def parametrize_engines(*names, slow=()):
    """Return a mark that runs a test with each of these values of the ``engine`` fixture.

    A test without such a mark gets the embedded engine. The engines in ``slow`` run only in the full suite.
    """
    slow_engines = [pytest.param(name, marks=pytest.mark.slow) for name in slow]
    return pytest.mark.parametrize("engine", [*names, *slow_engines], indirect=True)


# Both marks cover Spark Connect: one with the restrictions of serverless compute, and one without them.
every_engine = parametrize_engines("embedded", "spark", slow=["serverless"])
every_engine_in_ci = parametrize_engines("embedded", slow=["spark", "connect"])
on_spark = parametrize_engines("spark")


def get_session(engine):
    """Return the engine's Spark session, or None for the embedded engine."""
    return getattr(engine, "session", None)


@contextmanager
def use_engine(engine):
    """Make ``armspark.mine``, ``armspark.run`` and the command use this instance, with its tuning."""
    if get_session(engine):
        target = "armspark.engine.spark.engine.create_spark_engine"
    else:
        target = "armspark.engine.factory.EmbeddedEngine"
    with mock.patch(target, return_value=engine):
        yield
