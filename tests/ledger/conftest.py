import pytest

from tests.servers import postgres
from tests.simulation.rig import Rig


@pytest.fixture(scope="session")
def database_server():
    with postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def env(request):
    if request.param == "sqlite":
        return {}
    return {"FSC_DATABASE_URL": request.getfixturevalue("database_server").new_database()}


@pytest.fixture
def rig(tmp_path, env):
    with Rig(tmp_path, env=env) as rig:
        yield rig
