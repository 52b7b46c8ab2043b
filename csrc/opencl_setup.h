/* What every OpenCL reproducer does before and after its bug. The work is buffer fills, which
 * need no kernel compiler. */
#ifndef OPENCL_SETUP_H
#define OPENCL_SETUP_H

#include <stdio.h>
#include <stdlib.h>

#include "opencl_api.h"

#define CHECK(call) check_status((call), #call, __FILE__, __LINE__, __func__)

typedef struct {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  cl_mem cell; /* one int */
} Device;

static inline void check_status(cl_int status, const char *call, const char *file, int line,
                                const char *function) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "%s:%d: %s: %s: OpenCL error %d\n", file, line, function, call, status);
  exit(1);
}

/* The first device of the first platform. Also makes each line of output appear at once. */
static inline Device open_device(void) {
  Device device;
  cl_platform_id platform;
  cl_int status;
  setvbuf(stdout, NULL, _IOLBF, 0);
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device.id, NULL));
  device.context = clCreateContext(NULL, 1, &device.id, NULL, NULL, &status);
  CHECK(status);
  device.queue = clCreateCommandQueue(device.context, device.id, 0, &status);
  CHECK(status);
  device.cell = clCreateBuffer(device.context, CL_MEM_READ_WRITE, sizeof(int), NULL, &status);
  CHECK(status);
  return device;
}

/* An event that holds back the work behind it until clSetUserEventStatus completes it. */
static inline cl_event new_gate(Device *device) {
  cl_int status;
  cl_event gate = clCreateUserEvent(device->context, &status);
  CHECK(status);
  return gate;
}

/* Queues a write of `value` to the cell, behind `after` unless that is NULL. */
static inline cl_event queue_write(Device *device, int value, cl_event after) {
  cl_event written;
  CHECK(clEnqueueFillBuffer(device->queue, device->cell, &value, sizeof value, 0, sizeof value,
                            after ? 1 : 0, after ? &after : NULL, &written));
  return written;
}

static inline int read_cell(Device *device) {
  int value;
  CHECK(clEnqueueReadBuffer(device->queue, device->cell, CL_TRUE, 0, sizeof value, &value, 0, NULL,
                            NULL));
  return value;
}

#endif
