// A wrapper of oneMKL asks for an event's native handle, to force its work to be submitted.
#include <cmath>
#include <oneapi/mkl/lapack.hpp>
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

namespace lapack = oneapi::mkl::lapack;

static void factorize(sycl::queue &queue, float *matrix, int n) {
  auto size = lapack::geqrf_scratchpad_size<float>(queue, n, n, n);
  float *tau = sycl::malloc_shared<float>(n, queue);
  float *scratch = sycl::malloc_shared<float>(size + 1, queue);
  sycl::event done = lapack::geqrf(queue, n, n, matrix, n, tau, scratch, size);
  queue.wait_and_throw();
}

int main() {
  sycl::queue queue;
  const int n = 4;
  float *matrix = sycl::malloc_shared<float>(n * n, queue);
  for (int i = 0; i < n * n; i++) matrix[i] = 1 + i / n * i;
  factorize(queue, matrix, n);
  return std::abs(std::abs(matrix[0]) - 2) < 1e-4 ? 0 : 1;  // the first column's length
}
