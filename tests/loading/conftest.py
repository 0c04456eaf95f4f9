import pytest


@pytest.fixture
def own_cache(inline, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(inline / "cache"))
