import gc
import logging
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from support.bucket import Bucket
from support.servers import FileServer, Proxy
from support.workdir import Workdir

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if mark := item.get_closest_marker("mostly_slow"):
            if seen[item.function] % mark.kwargs["every"] != mark.kwargs.get("start", 0):
                item.add_marker(pytest.mark.slow)
            seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # else each full collection walks every test and library


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "DASK_")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def cli(tmp_path):
    return Workdir(tmp_path)


@pytest.fixture
def inline(tmp_path):
    """Like `cli`, and in its folder, but with no new process."""
    return Workdir(tmp_path, in_process=True)


@pytest.fixture
def no_new_processes(cli):
    """Makes `cli` run as `inline` does, for a file whose tests are not about the process."""
    cli.in_process = True


@pytest.fixture
def seeds():
    """The seeds of a property test. FIDELITY_SCALE multiplies their number."""
    return lambda count: range(count * int(os.environ.get("FIDELITY_SCALE", 1)))


@pytest.fixture(scope="session")
def shared():
    """The folder of public test files, which are not ours to ship."""
    folder = Path(os.environ.get("DSCLI_SHARED") or Path(__file__).parents[2] / "shared")
    if not (folder / "data" / "corpus").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "the public corpus is not in ../shared"
        )
    return folder


@pytest.fixture(scope="session")
def moto_port():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def s3(moto_port, no_outside_settings, monkeypatch):
    import boto3

    moto = f"http://127.0.0.1:{moto_port}"
    with Proxy(moto_port).running() as proxy:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", Bucket.key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", Bucket.secret)
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", moto)
        yield Bucket(boto3.client("s3", "us-east-1", endpoint_url=moto), proxy)


@pytest.fixture
def web():
    with FileServer().running() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A Dask client of two worker processes on loopback."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            host="127.0.0.1",
            processes=True,
            n_workers=2,
            threads_per_worker=2,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("workers")),
            silence_logs=logging.CRITICAL,
        ) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield client
