"""A DAG for each workflow, due once at start-up, to warm Airflow, and once for the measured burst."""

import os
from datetime import timedelta

import pendulum
from airflow.sdk import DAG, BaseOperator, EventsTimetable, get_parsing_context
from send_dispatch import WORKFLOWS, send_dispatch


class Dispatch(BaseOperator):
    def execute(self, context: object) -> None:
        send_dispatch(self.dag_id)


_due_at = pendulum.parse(os.environ["BENCH_DUE_AT"])
_warm_at = _due_at - timedelta(days=1)
# Every task parses this file again, and needs only its own DAG.
_running = get_parsing_context().dag_id

for workflow in [_running] if _running else WORKFLOWS:
    with DAG(workflow, schedule=EventsTimetable([_warm_at, _due_at]), start_date=_warm_at, catchup=True):
        Dispatch(task_id="dispatch")
