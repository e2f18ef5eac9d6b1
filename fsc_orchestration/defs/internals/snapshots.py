"""Handing a location's definitions to the UI and the daemon without the cost of every job's snapshot.

As shipped, each of them fetches and hashes every job as it starts, and the code server describes itself anew
for each. With a job for each of 5,000 workflows, that is most of the start.
"""

from collections.abc import Mapping
from threading import Lock
from typing import Any

from dagster._api import snapshot_repository
from dagster._core.errors import DagsterUserCodeProcessError
from dagster._core.remote_origin import RemoteRepositoryOrigin
from dagster._core.remote_representation.code_location import GrpcServerCodeLocation
from dagster._core.remote_representation.external_data import (
    JobDataSnap,
    JobRefSnap,
    RepositoryErrorSnap,
    RepositorySnap,
)
from dagster._grpc.client import DagsterGrpcClient
from dagster._grpc.server import DagsterApiServer
from dagster_shared.error import SerializableErrorInfo
from dagster_shared.serdes import deserialize_value


def share_snapshots_lazily() -> None:
    """Call this in a process of `fsc serve`, whose code servers never change their definitions."""
    describe, lock = DagsterApiServer._get_serialized_external_repository_data, Lock()
    described: dict[bool, str] = {}

    def describe_once(server: DagsterApiServer, request: Any) -> str:
        with lock:
            if request.defer_snapshots not in described:
                described[request.defer_snapshots] = describe(server, request)
            return described[request.defer_snapshots]

    for owner, name, ours in (
        (DagsterApiServer, "_get_serialized_external_repository_data", describe_once),
        (snapshot_repository, "sync_get_external_repositories_data_grpc", _without_jobs),
        (GrpcServerCodeLocation, "_job_ref_to_snap", _fetch_job),
    ):
        assert hasattr(owner, name)
        setattr(owner, name, ours)


def _without_jobs(
    client: DagsterGrpcClient, location: GrpcServerCodeLocation, defer_snapshots: bool
) -> Mapping[str, tuple[RepositorySnap, Mapping[str, Any]]]:
    found = {}
    for name in location.repository_names:
        text = client.external_repository(RemoteRepositoryOrigin(location.origin, name), defer_snapshots)
        snapshot = deserialize_value(text, (RepositorySnap, RepositoryErrorSnap))
        if isinstance(snapshot, RepositoryErrorSnap):
            raise DagsterUserCodeProcessError.from_error_info(snapshot.error)
        found[name] = snapshot, dict[str, Any]()
    return found


def _fetch_job(location: GrpcServerCodeLocation, repository: str, job: JobRefSnap) -> JobDataSnap:
    reply = location.client.external_job(RemoteRepositoryOrigin(location.origin, repository), job.name)
    if reply.serialized_error:
        error = deserialize_value(reply.serialized_error, SerializableErrorInfo)
        raise DagsterUserCodeProcessError.from_error_info(error)
    return deserialize_value(reply.serialized_job_data, JobDataSnap)
