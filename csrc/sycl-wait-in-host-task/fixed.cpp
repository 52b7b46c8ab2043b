// A host task waits for the queue that it is part of.
#include <cstdio>
#include <future>
#include <sycl/sycl.hpp>

static void report(sycl::queue &queue, const int *cell, int *seen) {
  std::fputs("reporting\n", stderr);
  // The queue is in order, so the memset is already done.
  *seen = *cell;
}

int main() {
  sycl::queue queue{sycl::property::queue::in_order()};
  int *cell = sycl::malloc_shared<int>(1, queue), seen = -1;
  std::promise<void> submitted;
  queue.memset(cell, 0, sizeof *cell);
  queue.submit([&](sycl::handler &handler) {
    handler.host_task([&] {
      submitted.get_future().wait();  // the queue now counts this task among its work
      report(queue, cell, &seen);
    });
  });
  submitted.set_value();
  queue.wait();
  return seen == 0 ? 0 : 1;
}
