"""A PyTorch job of two processes is killed, and resumes as one."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

SCRIPT = [sys.executable, str(Path(__file__).with_name("training.py")), "40"]


def weights():
    saved = torch.load("checkpoint.pt")
    return saved["data"]["step"], torch.cat([each.ravel() for each in saved["model"].values()])


def test_it_ends_with_the_weights_of_an_unbroken_run(cli):
    x = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    np.savez("train.npz", id=np.arange(200), x=x, y=x[:, 0] * x[:, 1])
    cli("concat train.npz --shards 3 -o train.tfrecord")

    env = {**os.environ, "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*SCRIPT, "17"], env={**env, "RANK": rank}) for rank in "01"]
    try:
        assert -signal.SIGKILL in [rank.wait(300) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    step, halfway = weights()
    subprocess.run(SCRIPT, check=True)
    _, resumed = weights()

    os.remove("checkpoint.pt")
    subprocess.run(SCRIPT, check=True)
    assert (step, weights()[0]) == (15, 40)
    torch.testing.assert_close(resumed, weights()[1], rtol=1e-4, atol=1e-5)
    assert (resumed - halfway).abs().max() > 0.01
