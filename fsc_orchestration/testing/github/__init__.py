"""A GitHub on loopback: the part of the REST API that we use, with its failures on demand.

github = StandIn()
github.add_repo("acme/models")
github.add_workflow("acme/models", "dbt_run.yml", script=Outcome("failure", duration=5))
github.inject(Fault.ERROR_AFTER)
with serve(github) as api_url:
    ...
"""

from fsc_orchestration.testing.github.faults import Fault
from fsc_orchestration.testing.github.model import Outcome, Reply, RunState, Workflow
from fsc_orchestration.testing.github.server import SeenRequest, StandIn, serve

__all__ = ["Fault", "Outcome", "Reply", "RunState", "SeenRequest", "StandIn", "Workflow", "serve"]
