"""The code location that a sensor runs in: how Dagster's storage names it, its jobs, and reloading it."""

import gc
import traceback
import uuid

from dagster import Definitions, JobDefinition, SensorEvaluationContext
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.definitions.selector import InstigatorSelector
from dagster._core.remote_origin import RemoteRepositoryOrigin
from dagster._grpc.server import DagsterApiServer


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


def is_run_worker() -> bool:
    return DefinitionsLoadContext.get().load_type is DefinitionsLoadType.RECONSTRUCTION


def serve_definitions(definitions: Definitions) -> None:
    """Do as Dagster does for components whose state changed. A new server id tells clients to look again."""
    repository = definitions.get_repository_def()
    repository.load_all_definitions()
    gc.unfreeze()
    # Dagster hands a sensor no way to the server that runs it.
    for server in [found for found in gc.get_objects() if type(found) is DagsterApiServer]:
        loaded = server._loaded_repositories
        if loaded and repository.name in loaded.definitions_by_name:
            loaded.update_repo_defs({**loaded.definitions_by_name, repository.name: repository})
            server._server_id = str(uuid.uuid4())
    gc.collect()
    # A full collection over all the definitions would stall a burst of dispatches.
    gc.freeze()


def job_being_loaded() -> str | None:
    """None: all the definitions are wanted. Dagster tells a loader nothing, but its caller knows."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next((caller.job_name for caller in callers if isinstance(caller, ReconstructableJob)), None)
