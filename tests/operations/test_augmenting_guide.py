"""The programs of docs/augmenting.md run as they stand, one after another."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dscli

PAGE = (Path(__file__).parents[2] / "docs" / "augmenting.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_the_guide(cli, capsys):
    names = {}
    exec("\n".join(blocks("python")), names)
    assert int(re.findall(r"step 20: (\d+)% right", capsys.readouterr().out)[0]) > 90
    cli.shell(*blocks("sh"))
    replayed = [Image.open(io.BytesIO(each["mask"])) for each in dscli.read("step9.parquet")]
    batch = dscli.Loader(names["train"], 8, seed=1).batch_at(9)
    np.testing.assert_array_equal(np.stack(replayed), batch["mask"])
