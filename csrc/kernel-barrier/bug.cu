// The first warp of a block reports a total that the last thread works out.
#include "cuda_setup.cuh"

__global__ void share_total(int *report) {
  __shared__ volatile int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  if (threadIdx.x < warpSize) {
    SPIN_UNTIL(total != 0);
    *report = total;
  }
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) total = blockDim.x;
}

int main() {
  int *report = host_mapped<int>();
  share_total<<<1, 128>>>(report);
  announce("waiting for the kernel");
  CHECK(cudaDeviceSynchronize());
  return *report != 128;
}
