"""A GitHub on loopback: the part of the REST API that we use, with its failures on demand.

github = FakeGitHub()
github.add_repo("acme/models")
github.add_workflow("acme/models", "dbt_run.yml", script=Outcome("failure", duration=5))
github.inject(Fault.ERROR_AFTER)
with serve(github) as api_url:
    ...
"""

from fsc_orchestration.testing.github.faults import Fault
from fsc_orchestration.testing.github.model import BILLING_STOP, Outcome, Reply, RunState, Workflow
from fsc_orchestration.testing.github.server import FakeGitHub, SeenRequest, serve

__all__ = [
    "BILLING_STOP",
    "FakeGitHub",
    "Fault",
    "Outcome",
    "Reply",
    "RunState",
    "SeenRequest",
    "Workflow",
    "serve",
]
