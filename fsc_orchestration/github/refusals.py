"""What GitHub's answers to a dispatch mean, and what to do about each refusal."""

import msgspec
from msgspec import Struct

from fsc_orchestration.github.model import (
    Accepted,
    Answer,
    Deferred,
    GitHubError,
    NotSentError,
    Refused,
    Reply,
    Unknown,
)

ACTIONS_DISABLED = "actions has been disabled"
# These shut us out of all of an owner's repos, for reading too, whatever the credential's permissions.
_OWNER_WIDE = {
    "saml enforcement": "Authorize the token for the organization: Configure SSO, on the token's page.",
    "ip allow list": "Add this machine's address to the allow list, in the organization's security settings.",
}
_BY_WORDING = {
    **_OWNER_WIDE,
    ACTIONS_DISABLED: "Allow Actions in the repo's or its owner's Settings > Actions, or ask GitHub Support.",
    "disabled workflow": "Enable the workflow on GitHub, or set enabled to false in its row.",
    "'workflow_dispatch' trigger": "Add workflow_dispatch under `on:` in the workflow file.",
    "no ref found": "Name a branch or tag that exists in the row's ref column.",
    "required input": "Give the input in the row's inputs column.",
    "unexpected inputs": "Declare the input in the workflow file, or take it out of the row.",
    "allowed values": "Give the input one of the values that the workflow file allows.",
}
_BY_STATUS = {
    401: "Replace GITHUB_TOKEN, the App's key or the repo's own token, and restart.",
    403: "Give the token or App write access to Actions in this repo.",
    404: "Check that the workflow file is on the default branch, and that the token can see the repo.",
}
_OTHERWISE = "`fsc check --github` may tell more."
_BILLING = ("payment", "spending limit", "billing", "budget")


def advice(message: str, otherwise: str) -> str:
    return next((fix for wording, fix in _BY_WORDING.items() if wording in message.lower()), otherwise)


def explain(status: int, message: str) -> str:
    return f"{message} {advice(message, _BY_STATUS.get(status, _OTHERWISE))}"


def blocks_owner(message: str) -> bool:
    """Whether GitHub's message is one of single sign-on or an IP allow list."""
    return any(wording in message.lower() for wording in _OWNER_WIDE)


def is_about_billing(annotation: str) -> bool:
    return any(wording in annotation.lower() for wording in _BILLING)


class _RunDetails(Struct):
    workflow_run_id: int
    html_url: str | None = None


def answer_to(reply: Reply) -> Answer:
    if 200 <= reply.status < 300:
        try:
            details = msgspec.json.decode(reply.text, type=_RunDetails)
        except msgspec.DecodeError:
            return Accepted(reply.status)
        return Accepted(reply.status, details.workflow_run_id, details.html_url)
    if reply.status >= 500 or reply.status == 408:
        return Unknown(reply.status, reply.message)
    return Refused(reply.status, explain(reply.status, reply.message))


def without_a_run(error: GitHubError) -> Answer:
    """Classify an error that came before the dispatch was sent: it may be sent again, or is refused."""
    if isinstance(error, NotSentError) or error.status is None or error.status >= 500:
        return Deferred(error.status, str(error))
    return Refused(error.status, explain(error.status, str(error)))
