from tests.health.conftest import hook, other_hook, rig, services  # noqa: F401
