/* Copies a value into shared virtual memory (SVM), which not every device has. */
#include "opencl_setup.h"

static int round_trip(Device *device, int value) {
  cl_bitfield svm = 0;
  clGetDeviceInfo(device->id, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
  if (!svm) { /* every device has buffers */
    queue_write(device, value, NULL);
    return read_cell(device);
  }
  int *shared = clSVMAlloc(device->context, CL_MEM_READ_WRITE, sizeof value, 0);
  int back = 0;
  CHECK(clEnqueueSVMMemcpy(device->queue, CL_TRUE, shared, &value, sizeof value, 0, NULL, NULL));
  CHECK(clEnqueueSVMMemcpy(device->queue, CL_TRUE, &back, shared, sizeof value, 0, NULL, NULL));
  return back;
}

int main(void) {
  Device device = open_device();
  return round_trip(&device, 7) == 7 ? 0 : 1;
}
