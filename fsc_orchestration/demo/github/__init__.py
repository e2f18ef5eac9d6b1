"""A GitHub on loopback: the part of the REST API that we use, with its failures on demand.

github = StandIn()
github.add_repo("acme/models")
github.add_workflow("acme/models", "dbt_run.yml", script=Outcome("failure", duration=5))
github.inject(Fault.ERROR_AFTER)
with serve(github) as api_url:
    ...
"""

from fsc_orchestration.demo.github.faults import Fault
from fsc_orchestration.demo.github.messages import Reply
from fsc_orchestration.demo.github.model import Outcome, RunState, Workflow
from fsc_orchestration.demo.github.server import serve
from fsc_orchestration.demo.github.stand_in import SeenRequest, StandIn

__all__ = ["Fault", "Outcome", "Reply", "RunState", "SeenRequest", "StandIn", "Workflow", "serve"]
