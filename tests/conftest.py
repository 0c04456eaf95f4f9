import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.workdir import Workdir

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    return Workdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    """The folder of public test files, which are not ours to ship."""
    folder = Path(os.environ.get("DSCLI_SHARED") or Path(__file__).parents[2] / "shared")
    if not (folder / "data" / "corpus").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "the public corpus is not in ../shared"
        )
    return folder
