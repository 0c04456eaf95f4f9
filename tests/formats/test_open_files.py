"""Any number of files can be open for reading at once, in every format."""

import shutil

import pytest

from dscli.formats import registry
from formats.test_no_silent_loss import COUNT, spelled, written

FILES = 50


@pytest.mark.mostly_slow(every=7)
@pytest.mark.parametrize(
    "format",
    [each for each in registry.FORMATS.values() if each.writable],
    ids=lambda format: format.name,
)
def test_more_files_are_interleaved_than_may_be_open(format, cli):
    inputs = []
    for method in ("none", "gzip"):
        names = written(format, "--no-sidecar", "--force", "--compress", method)
        for number in range(FILES):
            for name in names:
                shutil.copy(name, f"{method}{number}{name}")
            inputs.append(f"{method}{number}{names[0]}")
    options = f"--from '{spelled(format)}' --interleave-cycle-length {len(inputs)} --threads 2"
    line = f"dscli concat {' '.join(inputs)} {options} --interleave-block-length 1"
    assert len(cli.shell(f"ulimit -n 40; {line}").records) == COUNT * len(inputs)
