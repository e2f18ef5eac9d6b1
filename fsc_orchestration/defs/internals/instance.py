"""One Dagster instance for the life of a process."""

from functools import cache

from dagster import DagsterInstance
from dagster._core.instance.ref import InstanceRef
from dagster._core.run_coordinator import QueuedRunCoordinator
from dagster_shared.serdes import deserialize_value, serialize_value

from fsc_orchestration.ledger.database import SILENT_AFTER_SECONDS, time_out_silent_connections


def lasting_instance(reference: InstanceRef) -> DagsterInstance:
    return _open(serialize_value(reference))


@cache
def _open(reference: str) -> DagsterInstance:
    return keep_connections(DagsterInstance.from_ref(deserialize_value(reference, InstanceRef)))


def keep_connections(instance: DagsterInstance) -> DagsterInstance:
    """Without this, every query to PostgreSQL opens a connection of its own."""
    time_out_silent_connections()
    # So once one connection has timed out, those that went silent with it are too old to be tried.
    instance.optimize_for_webserver(
        statement_timeout=15_000, pool_recycle=SILENT_AFTER_SECONDS, max_overflow=20
    )
    return instance


def most_live_mirrors(instance: DagsterInstance) -> int | None:
    """How many runs without a worker may be open at once. None: any number."""
    # The monitor would fail a run whose worker it cannot find.
    if instance.run_monitoring_enabled and instance.run_launcher.supports_check_run_worker_health:
        return 0
    queue = instance.get_concurrency_config().run_queue_config
    if not isinstance(instance.run_coordinator, QueuedRunCoordinator) or not queue:
        return None
    # They count against the queue's limit, and must leave room for real runs.
    return None if queue.max_concurrent_runs < 0 else queue.max_concurrent_runs // 2
