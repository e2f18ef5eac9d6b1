from tests.dispatch.conftest import rig  # noqa: F401
