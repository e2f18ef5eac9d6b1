"""What a reply to a dispatch, or a failure on the way to it, says about whether a run exists."""

import msgspec
from msgspec import Struct

from fsc_orchestration.github.refusals import explain
from fsc_orchestration.github.replies import (
    Accepted,
    Answer,
    Deferred,
    GitHubError,
    NotSentError,
    Refused,
    Reply,
    Unknown,
)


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
