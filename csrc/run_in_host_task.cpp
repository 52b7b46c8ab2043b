// An extension that calls back from a SYCL host task, as dpctl does to release Python objects.
#include <cstdio>
#include <sycl/sycl.hpp>

extern "C" void run_in_host_task(void (*callback)()) {
  sycl::queue queue;
  queue.submit([&](sycl::handler &handler) { handler.host_task([=] { callback(); }); });
  std::fputs("waiting for the queue\n", stderr);
  queue.wait();
}
