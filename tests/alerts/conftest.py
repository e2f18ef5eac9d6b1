from tests.health.conftest import hook, other_hook, rig  # noqa: F401
