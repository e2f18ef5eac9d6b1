"""Dagster's default launcher, but for one answer."""

from typing import Any

from dagster import DagsterRunStatus, DefaultRunLauncher


class Launcher(DefaultRunLauncher):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "Launcher":
        return cls(inst_data=inst_data)

    def terminate(self, run_id: str) -> bool:
        """A mirrored run has no worker to stop, so Dagster would report a failure while we cancel it."""
        run = self._instance.get_run_by_id(run_id)
        if run and run.status is DagsterRunStatus.STARTED and run.job_code_origin is None:
            self._instance.report_run_canceling(run)
            return True
        return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
