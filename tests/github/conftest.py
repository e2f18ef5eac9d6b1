"""The real client, PyGithub and all, against the stand-in on a socket."""

from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fsc_orchestration.github.transport import PyGithubTransport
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


@pytest.fixture(scope="session")
def app():
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()
    return {"GITHUB_APP_ID": "1", "GITHUB_APP_PRIVATE_KEY": pem}
