"""Only rank 0 saves a checkpoint, and the others should wait until it has."""

import multiprocessing
import tempfile

import torch
import torch.distributed as dist

RANKS = 3


def save_checkpoint(folder, loss):
    torch.save(loss, f"{folder}/checkpoint.pt")
    print("saved", flush=True)
    dist.barrier()


def average(value):
    total = torch.tensor([value])
    dist.all_reduce(total)
    return total.item() / RANKS


def train(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    loss = average(float(rank))
    if rank == 0:
        save_checkpoint(folder, loss)
    assert average(loss) == 1.0
    dist.destroy_process_group()


with tempfile.TemporaryDirectory() as folder:
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=train, args=(rank, folder)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
assert not any(process.exitcode for process in ranks)
