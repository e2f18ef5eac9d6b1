from tests.health.conftest import other_hook, rig, services  # noqa: F401
