"""The dispatch endpoint, with each of GitHub's reasons to refuse."""

import json
from collections.abc import Mapping
from typing import Any

from fsc_orchestration.demo.github.messages import Refusal, Reply, Request, json_reply
from fsc_orchestration.demo.github.model import Workflow
from fsc_orchestration.demo.github.payloads import run_page_url, run_url
from fsc_orchestration.demo.github.world import World

_MOST_INPUTS = 25
_MOST_INPUT_CHARACTERS = 65_535
_ALWAYS_GIVES_DETAILS_SINCE = "2026-03-10"


def dispatch(world: World, request: Request, workflow: Workflow) -> Reply:
    body = _read_body(request.body)
    if world.refuses_run_details and "return_run_details" in body:
        raise Refusal(422, 'Invalid request.\n\n"return_run_details" is not a permitted key.')
    ref = body["ref"].removeprefix("refs/heads/").removeprefix("refs/tags/")
    inputs = body.get("inputs") or {}
    if objection := _objection_to_workflow(workflow, ref) or _objection_to_inputs(workflow, inputs):
        raise Refusal(422, objection)
    run_id = world.start_run(workflow.repo.name, workflow.file, actor=request.actor, ref=ref, inputs=inputs)
    version = request.headers.get("x-github-api-version", "")
    if not body.get("return_run_details") and version < _ALWAYS_GIVES_DETAILS_SINCE:
        return Reply(204)
    run, site = world.runs_by_id[run_id], request.site
    return json_reply(
        {"workflow_run_id": run_id, "run_url": run_url(run, site), "html_url": run_page_url(run, site)}
    )


def _read_body(raw: bytes) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except ValueError:
        raise Refusal(400, "Problems parsing JSON") from None
    if not isinstance(body, dict) or not isinstance(body.get("ref"), str):
        raise Refusal(422, 'Invalid request.\n\n"ref" wasn\'t supplied.')
    if not isinstance(body.get("inputs") or {}, dict):
        raise Refusal(422, 'Invalid request.\n\n"inputs" is not an object.')
    return body


def _objection_to_workflow(workflow: Workflow, ref: str) -> str | None:
    if workflow.state != "active":
        return "Cannot trigger a 'workflow_dispatch' on a disabled workflow"
    if ref not in workflow.repo.refs:
        return f"No ref found for: {ref}"
    if not workflow.dispatchable:
        return "Workflow does not have 'workflow_dispatch' trigger"
    return None


def _objection_to_inputs(workflow: Workflow, inputs: Mapping[str, Any]) -> str | None:
    if len(inputs) > _MOST_INPUTS:
        return f"Invalid request.\n\nNo more than {_MOST_INPUTS} properties are allowed."
    if len(json.dumps(inputs, ensure_ascii=False)) > _MOST_INPUT_CHARACTERS:
        return "inputs are too large."
    if unexpected := [name for name in inputs if name not in workflow.inputs]:
        return f"Unexpected inputs provided: {json.dumps(unexpected)}"
    for name, declared in workflow.inputs.items():
        allowed = (
            ("true", "false", True, False) if declared.get("type") == "boolean" else declared.get("options")
        )
        if name not in inputs:
            if declared.get("required") and "default" not in declared:
                return f"Required input '{name}' not provided"
        elif allowed and inputs[name] not in allowed:
            return f"Provided value '{inputs[name]}' for input '{name}' not in the list of allowed values"
    return None
