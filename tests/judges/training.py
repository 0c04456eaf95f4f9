"""Trains a tiny model, and resumes from checkpoint.pt. Usage: training.py STEPS [STEP_TO_DIE_AT]"""

import os
import signal
import sys

import torch
import torch.distributed as distributed

import dscli

steps, deadly = int(sys.argv[1]), sys.argv[2:]
torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
loader = dscli.Loader(dscli.read("train.tfrecord@3").filter("id % 7"), 16, cache="cache")
parts = {"model": model, "optimizer": optimizer, "data": loader}
if os.path.exists("checkpoint.pt"):
    for name, state in torch.load("checkpoint.pt").items():
        parts[name].load_state_dict(state)
network = model
if loader.world_size > 1:
    store = distributed.FileStore("rendezvous", loader.world_size)
    distributed.init_process_group(
        "gloo", store=store, rank=loader.rank, world_size=loader.world_size
    )
    network = torch.nn.parallel.DistributedDataParallel(model)

while loader.step < steps:
    for batch in loader:
        optimizer.zero_grad()
        x, y = torch.from_numpy(batch["x"]), torch.from_numpy(batch["y"])
        torch.nn.functional.mse_loss(network(x)[:, 0], y).backward()
        optimizer.step()
        if loader.rank == 0 and loader.step % 5 == 0:
            torch.save({name: part.state_dict() for name, part in parts.items()}, "checkpoint.pt")
        if deadly == [str(loader.step)]:
            os.kill(os.getpid(), signal.SIGKILL)
        if loader.step == steps:
            break
