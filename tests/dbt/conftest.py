import pytest

from fsc_orchestration.defs import resources


@pytest.fixture
def serve_config(monkeypatch):
    """Point the code location at a config, as FSC_CONFIG does in a code server."""

    def forget():
        for cached in (resources.settings, resources.config, resources.ledger, resources.github):
            cached.cache_clear()

    def use(config):
        for name, value in {**config.env, "FSC_CONFIG": str(config.file)}.items():
            monkeypatch.setenv(name, value)
        forget()
        return config

    yield use
    forget()
