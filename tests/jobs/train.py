"""Real PyTorch jobs without a GPU: train.py SCENE. Each prints a line once its scene has begun."""

import os
import sys
import threading
import time

import torch
import torch.distributed as dist

SCENE = sys.argv[1]


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(200))


def load_shard():
    lock = threading.Lock()
    with lock:
        lock.acquire()


def train(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(10**9):
        if step == 5 and rank == 3:
            print("now", flush=True)
        if step >= 5 and rank == 2 and SCENE == "deadlock":
            load_shard()
        if step >= 5 and rank == 0 and SCENE == "evaluating":
            compute(600)
        if rank == 1 and SCENE == "straggler":
            compute(0.1)
        time.sleep(0.02)
        optimizer.zero_grad()
        model(torch.randn(8, 32)).square().mean().backward()
        optimizer.step()


def spawned(rank):
    dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=4)
    for step in range(10**9):
        if step == 5 and rank == 2:
            print("now", flush=True)
            load_shard()
        dist.all_reduce(torch.ones(4))


class Items(torch.utils.data.Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        if SCENE == "worker_hangs" and index == 12:
            load_shard()
        if SCENE == "remote_store":
            time.sleep(0.05)
        compute(0.0005 if SCENE in ("fed", "remote_store", "worker_hangs") else 0.02)
        return torch.zeros(16)


def load():
    workers = {"few_workers": 1, "many_workers": 4}.get(SCENE, 2)
    for step, _ in enumerate(torch.utils.data.DataLoader(Items(), batch_size=4, num_workers=workers)):
        if step == 2:
            print("now", flush=True)
        compute(0.02 if SCENE == "fed" else 0.002)


if __name__ == "__main__":
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        train(dist.get_rank())
    elif SCENE == "spawn":
        torch.multiprocessing.spawn(spawned, nprocs=4)
    else:
        load()
