"""tests/product follows a name from nginx to the ledger. Here are the ways in which one could be wrong."""

import uuid

import pytest
from dagster import DagsterRun
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

from fsc_orchestration.defs.internals.authors import current_user, launched_by, terminated_by
from fsc_orchestration.ledger.pauses import UI

CODE = JobPythonOrigin("job", RepositoryPythonOrigin("python", ModuleCodePointer("module", "defs", None)))


@pytest.mark.parametrize(("user", "author"), [("second", "second (in Dagster)"), ("", UI)])
def test_a_re_execution_does_not_inherit_the_names_of_the_run_that_it_copies(our_instance, user, author):
    def submit(user, tags):
        origin = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("scheduler"), "repo").get_job_origin(
            "job"
        )
        run = DagsterRun("job", str(uuid.uuid4()), tags=tags, remote_job_origin=origin, job_code_origin=CODE)
        with current_user.set(user):
            return our_instance.submit_run(our_instance.add_run(run).run_id, None)

    first = submit("first", {"user": "typed in", ".dagster/fsc_terminated_by": "third"})
    copy = submit(user, first.tags)

    assert (launched_by(first), first.tags["user"]) == ("first (in Dagster)", "first")
    assert (launched_by(copy), terminated_by(copy), copy.tags["user"]) == (author, UI, user)
