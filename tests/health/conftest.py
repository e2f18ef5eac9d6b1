import pytest

from tests.health.watched import WatchedRig
from tests.health.webhook import Webhook


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def other_hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def rig(tmp_path, hook):
    with WatchedRig(tmp_path, env={"FSC_ALERT_URLS": hook.url}) as rig:
        yield rig
