"""Python may exit at any moment, whatever its daemon threads are doing in the kernel."""

import json
import subprocess
import sys
import zlib

import pytest

import dscli

from . import exiting


def python(cli, *words):
    done = subprocess.run([sys.executable, *words], cwd=cli.path, capture_output=True, timeout=120)
    return done.returncode, done.stderr.decode()


@pytest.mark.mostly_slow(every=11)
@pytest.mark.parametrize("place", exiting.PLACES)
def test_python_exits_cleanly_with_threads_in_the_kernel(cli, place):
    assert python(cli, exiting.__file__, place) == (0, "")


@pytest.mark.slow
def test_the_api_exits_cleanly_after_stopping_early(cli):
    cell = zlib.compress(bytes(range(256)) * 4)
    numbers = dscli.read(str(cli.jsonl("n.jsonl", range(60_000))))
    numbers.map(lambda _: {"x": cell}).write(str(cli / "z.tfrecord"))
    path = cli / "_z~tfrecord.dscli.json"
    sidecar, item = json.loads(path.read_text()), {"kind": "uint8", "hints": {"encoding": "zlib"}}
    sidecar["schema"]["fields"] = [{"name": "x", "kind": "list", "length": 1024, "item": item}]
    path.write_text(json.dumps(sidecar))
    script = """if True:
        import dscli
        records = iter(dscli.read("z.tfrecord", settings=dscli.Settings(threads=2)))
        assert next(records)["x"].shape == (1024,)
    """
    assert [python(cli, "-c", script) for _ in range(5)] == [(0, "")] * 5
