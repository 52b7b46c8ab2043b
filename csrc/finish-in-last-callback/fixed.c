/* The callback of a queue's last command waits for that queue. */
#include <semaphore.h>

#include "opencl_setup.h"

static sem_t called_back;

static void on_event(cl_event event, cl_int status, void *queue) {
  /* main waits for the queue. Even clFlush would block here on Rusticl, behind that clFinish. */
  sem_post(&called_back);
}

int main(void) {
  Device device = open_device();
  sem_init(&called_back, 0, 0);
  cl_event gate = new_gate(&device);
  CHECK(clSetEventCallback(queue_write(&device, 1, gate), CL_COMPLETE, on_event, device.queue));

  puts("waiting for the queue");
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE)); /* on_event cannot run before this */
  CHECK(clFinish(device.queue));

  sem_wait(&called_back);
  return read_cell(&device) == 1 ? 0 : 1;
}
