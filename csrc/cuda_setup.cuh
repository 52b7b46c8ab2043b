// What every nvcc reproducer does before its bug.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <new>

#define CHECK(call)                                                 \
  do {                                                              \
    if (int status = (call)) {                                      \
      fprintf(stderr, "%s failed with status %d\n", #call, status); \
      exit(1);                                                      \
    }                                                               \
  } while (0)

// Spins until `condition` holds, but gives up after 25 s so that no GPU is left stuck.
// A macro, so that a debugger shows the caller's line.
#define SPIN_UNTIL(condition)                                                     \
  for (unsigned long long began = 0, now = 0;                                     \
       !(condition) && now - began < 25000000000ull; began = began ? began : now) \
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now))

// Zeroed memory that both the host and kernels can use.
template <typename T> T *host_mapped() {
  T *memory;
  CHECK(cudaHostAlloc(&memory, sizeof(T), cudaHostAllocMapped));
  return new (memory) T();
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline void announce(const char *text) {
  puts(text);
  fflush(stdout);
}
