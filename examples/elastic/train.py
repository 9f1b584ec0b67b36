"""Trains a small model with any number of processes, and goes on wherever it was stopped.

Usage: python train.py CHECKPOINT_FILE STEPS

Volcano's plugin `pytorch` sets RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT for each size of the
Job. See docs/guides/elastic.md#a-program-that-can-be-resized.
"""

import os
import signal
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

GLOBAL_BATCH = 96
SAVE_EVERY = 200


def my_share(step):
    """The step alone decides what is in the batch. The size of the Job only divides it."""
    x = torch.randn(GLOBAL_BATCH, 8, generator=torch.Generator().manual_seed(step))
    x = x[dist.get_rank() :: dist.get_world_size()]
    return x, x.sum(dim=1, keepdim=True).sin()


def save(path, state):
    """A crash at any moment leaves either the old checkpoint or the new one."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load(path):
    """Rank 0 reads for all, so they agree on the step and only the master needs the volume."""
    state = [torch.load(path) if dist.get_rank() == 0 and path.exists() else None]
    dist.broadcast_object_list(state)
    return state[0]


def in_any_process(condition):
    flag = torch.tensor(int(condition))
    dist.all_reduce(flag, dist.ReduceOp.MAX)
    return bool(flag)


def train(checkpoint, steps, terminated):
    """Return whether the training is complete."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    step, stopping = 0, False
    if state := load(checkpoint):
        step = state["step"]
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    parallel, size = nn.parallel.DistributedDataParallel(model), dist.get_world_size()
    print(f"rank {dist.get_rank()} of {size} starts after step {step}", flush=True)

    while step < steps and not stopping:
        x, y = my_share(step)
        # The gradients are averaged over the processes, whose shares may differ in size.
        loss = (parallel(x) - y).square().sum() * size / GLOBAL_BATCH
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1

        # SIGTERM reaches the pods at different times, and all must stop after the same step.
        stopping = in_any_process(terminated.is_set())
        if dist.get_rank() == 0 and (stopping or step == steps or step % SAVE_EVERY == 0):
            state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(checkpoint, state)
            print(f"saved step {step}, loss {loss.item():.4f}", flush=True)

    dist.barrier()  # Nobody leaves before the checkpoint is written.
    return step >= steps


if __name__ == "__main__":
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    torch.set_default_dtype(torch.float64)  # So that runs of different sizes compare closely.
    dist.init_process_group("gloo")
    complete = train(Path(sys.argv[1]), int(sys.argv[2]), terminated)
    dist.destroy_process_group()
    # Volcano would take the status 0 for the end of the Job.
    sys.exit(0 if complete else 128 + signal.SIGTERM)
