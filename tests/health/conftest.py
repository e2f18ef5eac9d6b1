import pytest
from requests.adapters import HTTPAdapter

from tests.alerts.services import Services
from tests.health.watched import WatchedRig
from tests.health.webhook import Webhook


@pytest.fixture
def other_hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def services(monkeypatch):
    """Apprise fixes the services' addresses, so every request is turned to loopback on its way out."""
    send = HTTPAdapter.send

    def send_to_loopback(adapter, request, **options):
        request.url = f"http://{services.address}/{request.url.partition('://')[2]}"
        return send(adapter, request, **options | {"proxies": {}})

    with Services() as services:
        monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
        yield services


@pytest.fixture
def rig(tmp_path, hook):
    with WatchedRig(tmp_path, env={"FSC_ALERT_URLS": hook.url}) as rig:
        yield rig
