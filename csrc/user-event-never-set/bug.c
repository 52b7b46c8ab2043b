/* Work is held behind a user event, which an early return leaves unset. */
#include "opencl_setup.h"

static void load_input(cl_event ready, int is_cached) {
  if (is_cached) {
    return;
  }
  puts("loading");
  CHECK(clSetUserEventStatus(ready, CL_COMPLETE));
}

static void await_result(cl_event written) {
  puts("waiting for the result");
  CHECK(clWaitForEvents(1, &written));
}

int main(void) {
  Device device = open_device();
  cl_event ready = new_gate(&device);
  cl_event written = queue_write(&device, 1, ready);
  load_input(ready, 1);
  await_result(written);
  return read_cell(&device) == 1 ? 0 : 1;
}
