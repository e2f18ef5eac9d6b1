"""The code location that a sensor runs in: how Dagster's storage names it, its jobs, and reloading it."""

from dagster import JobDefinition, SensorEvaluationContext
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType
from dagster._core.definitions.selector import InstigatorSelector
from dagster._core.remote_origin import GrpcServerCodeLocationOrigin, RemoteRepositoryOrigin

SLOWEST_LOAD_SECONDS = 300


class Location:
    def __init__(self, context: SensorEvaluationContext) -> None:
        assert context.repository_def
        assert context.code_location_origin
        self.repository = context.repository_def
        self.origin = RemoteRepositoryOrigin(context.code_location_origin, self.repository.name)

    def selector_id(self, name: str) -> str:
        """The id under which a schedule's or sensor's switch and ticks are stored."""
        location = self.origin.code_location_origin.location_name
        return InstigatorSelector(
            location_name=location, repository_name=self.repository.name, name=name
        ).get_id()

    def job(self, name: str) -> JobDefinition | None:
        return self.repository.get_job(name) if self.repository.has_job(name) else None

    def reload(self) -> None:
        """Send the request that the UI's Reload button sends. A sensor cannot know where the UI is.

        `dagster code-server start` then loads a new process, and lets the ticks and runs of this one finish.
        A server that the daemon started itself needs no request: it is replaced every minute.
        """
        if isinstance(server := self.origin.code_location_origin, GrpcServerCodeLocationOrigin):
            server.create_client().reload_code(timeout=SLOWEST_LOAD_SECONDS)


def is_run_worker() -> bool:
    return DefinitionsLoadContext.get().load_type is DefinitionsLoadType.RECONSTRUCTION
