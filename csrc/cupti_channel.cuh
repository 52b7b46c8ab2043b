// The parts of an instrumentation tool that its reproducers share: a channel from the device to
// the host, a callback after each launch, and an application to instrument.
#pragma once
#include <cupti.h>
#include <pthread.h>
#include <unistd.h>

#include "cuda_setup.cuh"

struct Channel {
  volatile int doorbell;  // the device rings it, and the host's receiver clears it
  volatile int records;
  volatile int received;
  volatile bool closed;
};
static Channel *channel;

__global__ void flush_channel(Channel *channel) {
  __threadfence_system();
  channel->doorbell = 1;
  SPIN_UNTIL(channel->doorbell == 0);
}

__global__ void instrumented_work(Channel *channel) { channel->records += 1; }

// False once the channel is closed.
static bool await_doorbell() {
  while (!channel->doorbell && !channel->closed) usleep(100);
  return !channel->closed;
}

static void take_records() {
  channel->received = channel->records;
  channel->doorbell = 0;
}

static void on_launch_exit();
static void *receive(void *);

static void CUPTIAPI dispatch(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *data) {
  static thread_local bool in_tool;  // the tool's own launches are not instrumented
  if (in_tool || static_cast<const CUpti_CallbackData *>(data)->callbackSite != CUPTI_API_EXIT)
    return;
  in_tool = true;
  on_launch_exit();
  in_tool = false;
}

int main() {
  channel = host_mapped<Channel>();
  cudaFuncAttributes unused;
  CHECK(cudaFuncGetAttributes(&unused, flush_channel));  // loads it
  CUpti_SubscriberHandle tool;
  CHECK(cuptiSubscribe(&tool, dispatch, nullptr));
  CHECK(cuptiEnableCallback(1, tool, CUPTI_CB_DOMAIN_DRIVER_API,
                            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
  pthread_t receiver;
  CHECK(pthread_create(&receiver, nullptr, receive, nullptr));
  announce("launching two kernels");
  instrumented_work<<<1, 1>>>(channel);
  instrumented_work<<<1, 1>>>(channel);
  CHECK(cudaDeviceSynchronize());
  channel->closed = true;
  CHECK(pthread_join(receiver, nullptr));
  return channel->received != 2;
}
