// A resident kernel serves until the host tells it to stop. cudaFree waits for all kernels.
#include "cuda_setup.cuh"

__global__ void serve(volatile int *stop, int *stopped) {
  SPIN_UNTIL(*stop != 0);
  *stopped = *stop;
}

void finish_job(void *scratch, volatile int *stop) {
  CHECK(cudaFree(scratch));
  *stop = 1;
}

int main() {
  int *stop = host_mapped<int>(), *stopped = host_mapped<int>();
  void *scratch;
  CHECK(cudaMalloc(&scratch, 1 << 20));
  serve<<<1, 1, 0, new_stream()>>>(stop, stopped);
  announce("finishing the job");
  finish_job(scratch, stop);
  CHECK(cudaDeviceSynchronize());
  return *stopped != 1;
}
