"""The programs of docs/python.md run as they stand, one after another."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_python_page(cli):
    shutil.copytree(ROOT / "sample_data", cli / "sample_data")
    page = (ROOT / "docs" / "python.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    env = {**os.environ, "KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    env |= {"XDG_CACHE_HOME": str(cli / "cache"), "KERAS_HOME": str(cli / "keras")}
    run = [sys.executable, "-c", "\n".join(blocks)]
    printed = subprocess.run(run, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    losses = re.findall(r"^(\w+) loss: ([\d.]+)$", printed, re.MULTILINE)
    assert [name for name, _ in losses] == ["PyTorch", "JAX", "Keras"]
    assert all(float(loss) < 1 for _, loss in losses)  # guessing among four classes gives 1.39
