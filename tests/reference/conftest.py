"""Compares dscli with TensorFlow, TFDS and tensorflow-io, which live in their own environment.

The variable DSCLI names the executable under test.
"""

import os

import pytest

os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()

CORPUS = os.path.abspath(os.path.join(__file__, "../../../../shared/data/corpus"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def robot_dataset():
    folder = os.path.join(CORPUS, "tfds/octo/bridge_dataset/1.0.0")
    if not os.path.isdir(folder):
        absent = pytest.fail if os.environ.get("CI") else pytest.skip
        absent("the corpus is not beside this checkout")
    return folder
