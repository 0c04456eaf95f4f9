import pytest

from dscli.storage import retries

from support.servers import FileServer


@pytest.fixture(scope="session")
def no_metadata():
    with FileServer().running() as server:
        yield server


@pytest.fixture(autouse=True)
def only_loopback(no_outside_settings, no_metadata, monkeypatch, tmp_path):
    """A client without keys would ask its cloud's metadata address."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT", "IDENTITY_ENDPOINT"):
        monkeypatch.setenv(name, no_metadata.url)
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, no_metadata.host)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, which take no time here."""
    taken = []
    monkeypatch.setattr(retries, "sleep", taken.append)
    monkeypatch.setattr(retries, "monotonic", lambda: sum(taken))
    monkeypatch.setattr(retries, "_answered", set())
    monkeypatch.setattr(retries, "_given_up", {})
    return taken


@pytest.fixture
def authority(tmp_path):
    """Of certificates. Its own is in ca.pem."""
    import trustme

    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return made
