// A copy under a mutex that a host function on the same stream takes.
#include <mutex>

#include "cuda_setup.cuh"

static std::mutex state_mutex;

static void on_done(void *) { std::lock_guard<std::mutex> guard(state_mutex); }

int main(int argc, char **) {
  if (argc > 1) CHECK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  int *on_device, on_host;
  CHECK(cudaMalloc(&on_device, sizeof(int)));
  std::lock_guard<std::mutex> guard(state_mutex);
  CHECK(cudaLaunchHostFunc(0, on_done, nullptr));
  announce("ready");
  CHECK(cudaMemcpy(&on_host, on_device, sizeof(int), cudaMemcpyDeviceToHost));
}
