"""The real client, PyGithub and all, against the stand-in on a socket."""

from contextlib import ExitStack

import pytest

from fsc_orchestration.github.session import PyGithubTransport
from fsc_orchestration.testing.github import serve
from tests.simulation.rig import Rig


@pytest.fixture
def served(tmp_path):
    with ExitStack() as stack:

        def start(prefix="", **options):
            rig = stack.enter_context(Rig(tmp_path, **options))
            rig.url = stack.enter_context(serve(rig.stand_in, prefix=prefix))
            rig.transport = PyGithubTransport(rig.url, rig.config.github)
            rig.restart()
            return rig

        yield start
