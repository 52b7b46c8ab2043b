"""A hand-made barrier across a grid: blocks that are running wait for blocks that cannot start."""

import cupy

SOURCE = r"""extern "C" __global__ void meet(int *arrived, unsigned long long *began) {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  if (threadIdx.x == 0) {
    atomicCAS(began, 0, now);
    atomicAdd(arrived, 1);
    unsigned long long give_up = *(volatile unsigned long long *)began + 25000000000ull;
    while (*(volatile int *)arrived < gridDim.x && now < give_up)
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  }
  __syncthreads();
}"""


def main():
    meet = cupy.RawKernel(SOURCE, "meet", options=("-lineinfo",))
    arrived, began = cupy.zeros(1, cupy.int32), cupy.zeros(1, cupy.uint64)
    blocks = cupy.cuda.Device().attributes["MultiProcessorCount"]
    meet((blocks,), (256,), (arrived, began))
    print("reading the count", flush=True)
    assert arrived.get()[0] == blocks


main()
