"""Compares dscli with the libraries that own its formats, which live in their own environment.

The variable DSCLI names the executable under test.
"""

import pytest

from support.workdir import Workdir


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets-cache"))


@pytest.fixture
def cli(tmp_path):
    return Workdir(tmp_path)
