"""A Triton kernel spins, for 25 s, on a lock that is never released."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit
def take_lock(lock):
    began = globaltimer()
    while (tl.atomic_cas(lock, 0, 1) == 1) & (globaltimer() - began < 25_000_000_000):
        pass


def main():
    lock = torch.ones(1, dtype=torch.int32, device="cuda")
    take_lock[(1,)](lock)
    print("ready", flush=True)
    lock.cpu()


main()
