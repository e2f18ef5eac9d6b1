"""Swapping a code server's definitions without restarting it, so that no dispatch waits for a reload."""

import gc
import uuid

from dagster import Definitions
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType
from dagster._grpc.server import DagsterApiServer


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
