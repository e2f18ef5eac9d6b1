"""Saving dbt's results in the ledger, for GitHub's runs and for native ones."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from fsc_orchestration.dbt.results.log_parser import Result, Status
from fsc_orchestration.ledger import node_results
from fsc_orchestration.ledger.node_results import NodeResult


def save_results(
    db: Connection,
    repo: str,
    results: Iterable[Result],
    *,
    ended_at: datetime,
    workflow: str | None,
    run_url: str | None = None,
) -> None:
    """Save every test, and each model that the manifest knows. `ended_at` dates results that have no time."""
    node_results.save(
        db,
        repo,
        [
            NodeResult(
                repo=repo,
                is_test=result.is_test,
                name=result.label,
                status=result.status,
                seconds=result.seconds,
                finished_at=(finished_at := result.finished_at or ended_at),
                last_built_at=finished_at if result.status is Status.BUILT else None,
                workflow=workflow,
                run_url=run_url,
            )
            for result in results
            if result.is_test or result.key
        ],
    )
