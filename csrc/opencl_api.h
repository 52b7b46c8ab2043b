/* The part of OpenCL that the reproducers call, so that they build without <CL/cl.h>.
 * Names, types and values are those of the Khronos specification. */
#ifndef OPENCL_API_H
#define OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_bitfield;
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_event *cl_event;

#define CL_SUCCESS 0
#define CL_COMPLETE 0
#define CL_TRUE 1
#define CL_MEM_READ_WRITE 1
#define CL_DEVICE_TYPE_ALL 0xFFFFFFFF
#define CL_DEVICE_SVM_CAPABILITIES 0x1053

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);
cl_int clGetDeviceIDs(cl_platform_id, cl_bitfield type, cl_uint capacity, cl_device_id *devices,
                      cl_uint *count);
cl_int clGetDeviceInfo(cl_device_id, cl_uint name, size_t capacity, void *value, size_t *size);
cl_context clCreateContext(const intptr_t *properties, cl_uint count, const cl_device_id *devices,
                           void (*on_error)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status);
cl_command_queue clCreateCommandQueue(cl_context, cl_device_id, cl_bitfield properties,
                                      cl_int *status);
cl_mem clCreateBuffer(cl_context, cl_bitfield flags, size_t size, void *host, cl_int *status);
cl_event clCreateUserEvent(cl_context, cl_int *status);
cl_int clSetUserEventStatus(cl_event, cl_int status);
cl_int clSetEventCallback(cl_event, cl_int status, void (*callback)(cl_event, cl_int, void *),
                          void *data);
cl_int clEnqueueFillBuffer(cl_command_queue, cl_mem, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint wait_count, const cl_event *waits,
                           cl_event *event);
cl_int clEnqueueReadBuffer(cl_command_queue, cl_mem, cl_uint blocking, size_t offset, size_t size,
                           void *host, cl_uint wait_count, const cl_event *waits, cl_event *event);
void *clSVMAlloc(cl_context, cl_bitfield flags, size_t size, cl_uint alignment);
cl_int clEnqueueSVMMemcpy(cl_command_queue, cl_uint blocking, void *to, const void *from,
                          size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event);
cl_int clWaitForEvents(cl_uint count, const cl_event *events);
cl_int clFlush(cl_command_queue);
cl_int clFinish(cl_command_queue);

#endif
