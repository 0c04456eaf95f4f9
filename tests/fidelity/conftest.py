import os

import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def seeds():
    """The seeds of a property test. FIDELITY_SCALE multiplies their number."""
    return lambda count: range(count * int(os.environ.get("FIDELITY_SCALE", 1)))
