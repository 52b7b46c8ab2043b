// Two kernels must run side by side. A kernel is loaded at its first launch, and loading waits for
// running kernels.
#include "cuda_setup.cuh"

__global__ void consume(volatile int *mailbox, int *received) {
  SPIN_UNTIL(*mailbox != 0);
  *received = *mailbox;
}

__global__ void produce(volatile int *mailbox) { *mailbox = 42; }

void launch_both(int *mailbox, int *received) {
  cudaStream_t first = new_stream(), second = new_stream();
  cudaFuncAttributes unused;
  CHECK(cudaFuncGetAttributes(&unused, produce));  // loads it
  consume<<<1, 1, 0, first>>>(mailbox, received);
  produce<<<1, 1, 0, second>>>(mailbox);
}

int main() {
  int *mailbox = host_mapped<int>(), *received = host_mapped<int>();
  announce("launching both kernels");
  launch_both(mailbox, received);
  CHECK(cudaDeviceSynchronize());
  return *received != 42;
}
