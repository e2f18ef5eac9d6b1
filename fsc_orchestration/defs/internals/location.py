"""The code location that a sensor runs in: how Dagster's storage names it, and its jobs."""

from dagster import JobDefinition, SensorEvaluationContext
from dagster._core.definitions.selector import InstigatorSelector
from dagster._core.remote_origin import RemoteRepositoryOrigin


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
