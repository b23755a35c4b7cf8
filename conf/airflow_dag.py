"""An Airflow DAG that mines the window ending yesterday, every night.

Copy this file to Airflow's DAG directory. See docs/nightly.md.
"""

import datetime
import os

from airflow import DAG
from airflow.exceptions import AirflowException, AirflowFailException
from airflow.models.param import Param
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.timetables.interval import CronDataIntervalTimetable

ARMSPARK_HOME = os.environ.get("ARMSPARK_HOME", "/opt/armspark")  # Contains conf/, jobs/ and dist/.
LIMIT_EXCEEDED_EXIT_STATUS = 3

# The job's date is the `date` parameter if it is set, and otherwise the earlier of `ds` and yesterday.
# In a scheduled run, `ds` is the previous day. In a manual run it is the logical date, today, or undefined.
YESTERDAY_EXPRESSION = "(macros.datetime.utcnow() - macros.timedelta(1)).date().isoformat()"
DS_EXPRESSION = "ds | default(none) or '9999'"  # '9999' sorts after every date.
DATE_TEMPLATE = "{{ params.date or [" + DS_EXPRESSION + ", " + YESTERDAY_EXPRESSION + "] | min }}"


class MineOperator(SparkSubmitOperator):
    """Submits the mining job, passes on the `force` parameter, and does not retry an exceeded limit."""

    def execute(self, context):
        if context["params"]["force"]:
            self.application_args = [*self.application_args, "--force"]
        try:
            super().execute(context)
        except AirflowException as error:
            # A retry would exceed the same limit. The exit status is only available in the message.
            if f"Error code is: {LIMIT_EXCEEDED_EXIT_STATUS}." in str(error):
                raise AirflowFailException(str(error)) from error
            raise


with DAG(
    dag_id="armspark_nightly",
    # With this timetable, `ds` is the day before the run. With a cron string, it differs in Airflow 2 and 3.
    schedule=CronDataIntervalTimetable("0 2 * * *", timezone="UTC"),
    start_date=datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc),  # noqa: UP017 (Airflow's Python)
    catchup=False,
    params={
        "date": Param(
            None, "The last day of the data. Default: yesterday.", type=["null", "string"], format="date"
        ),
        "force": Param(False, "Publish even if a check fails, as on a public holiday.", type="boolean"),
    },
) as dag:
    MineOperator(
        task_id="mine",
        name=f"armspark mine {DATE_TEMPLATE}",
        conn_id="spark_default",  # This connection specifies the Spark master.
        deploy_mode="client",
        application=f"{ARMSPARK_HOME}/jobs/mine.py",
        application_args=[f"{ARMSPARK_HOME}/conf/nightly.yaml", "--date", DATE_TEMPLATE],
        archives=f"{ARMSPARK_HOME}/dist/environment.tar.gz#environment",
        conf={
            "spark.pyspark.python": "environment/bin/python",
            "spark.pyspark.driver.python": f"{ARMSPARK_HOME}/dist/environment/bin/python",
            "spark.executor.memoryOverhead": "4g",  # Mining runs in Python workers, outside the JVM heap.
        },
        executor_cores=4,
        executor_memory="4g",
        # If the input data arrives late, the job exits with status 4 or 2. Retry for up to three hours.
        retries=6,
        retry_delay=datetime.timedelta(minutes=30),
    )
