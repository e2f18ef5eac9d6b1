"""dbt's results and a model's health as Dagster shows them: in metadata and check results."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from dagster import AssetCheckSeverity, AssetKey, MetadataValue

from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.health.model_state import ModelHealth, ModelState, describe_test
from fsc_orchestration.ledger.node_results import NodeResult, Status
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.times import format_instant

HEALTH_CHECK = "up_to_date_and_passing"
NEXT_BUILD = "next build"
_MOST_TESTS = 20


def manifest_key(repo: str) -> AssetKey:
    return AssetKey(["dbt", *repo.split("/"), "manifest"])


def result_metadata(result: Result | NodeResult) -> dict[str, Any]:
    """An asset's page goes on showing its last build's, so this holds no status."""
    known = {
        "seconds": result.seconds,
        "failing rows": result.failing_rows,
        "message": result.message,
    }
    return {name: value for name, value in known.items() if value is not None}


def check_of_test(result: Result | NodeResult) -> dict[str, Any]:
    """Return the fields that a test's AssetCheckResult or AssetCheckEvaluation takes from its result."""
    return {
        "passed": result.status is Status.PASSED,
        "severity": AssetCheckSeverity.WARN if result.status is Status.WARNED else AssetCheckSeverity.ERROR,
        "description": result.message,
        "metadata": result_metadata(result),
    }


def check_of_health(health: ModelHealth | None, now: datetime) -> dict[str, Any]:
    """As `check_of_test`, for the health check. A source whose tests all pass has no health."""
    if health is None or health.state is ModelState.OK:
        return {"passed": True, "description": headline(health)}
    return {
        "passed": False,
        # The catalog keeps an asset green when its check only warns.
        "severity": AssetCheckSeverity.WARN
        if health.state is ModelState.WARNED
        else AssetCheckSeverity.ERROR,
        "description": headline(health),
        "metadata": health_metadata(health, now),
    }


def check_of_manifest(problems: Sequence[Problem]) -> dict[str, Any]:
    is_error = any(problem.severity == "error" for problem in problems)
    return {
        "passed": False,
        "severity": AssetCheckSeverity.ERROR if is_error else AssetCheckSeverity.WARN,
        "description": describe_problems(problems),
    }


def describe_problems(problems: Sequence[Problem]) -> str:
    return "\n".join(f"{problem.what} {problem.fix}" for problem in problems)


def headline(health: ModelHealth | None) -> str:
    if health is None or health.state is ModelState.OK:
        return "Nothing is wrong with it now."
    return f"{health.state.capitalize()}. {health.detail}"


def health_metadata(health: ModelHealth | None, now: datetime) -> dict[str, Any]:
    if health is None:
        return {"status": str(ModelState.OK)}
    shown: dict[str, Any] = {"status": str(health.state), **run_link(health.run_url)}
    if health.detail:
        shown["why"] = health.detail
    for test in health.tests[:_MOST_TESTS]:
        shown[f"test {test.test}"] = test.message or describe_test(test)
    return shown | next_build(health, now)


def next_build(health: ModelHealth | None, now: datetime) -> dict[str, str]:
    if health is None or not health.builders:
        return {}
    if health.next_build_at is None:
        return {NEXT_BUILD: "none: no workflow that builds it is on"}
    return {NEXT_BUILD: format_instant(health.next_build_at)} if health.next_build_at > now else {}


def run_link(run_url: str | None) -> dict[str, Any]:
    if run_url and run_url.startswith("/runs/"):
        return {"run": MetadataValue.dagster_run(run_url.removeprefix("/runs/"))}
    return {"run": MetadataValue.url(run_url)} if run_url else {}
