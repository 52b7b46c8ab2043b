/* One queue waits for an event of another, which nobody has flushed. */
#include "opencl_setup.h"

static void consume(Device *consumer, cl_event produced) {
  queue_write(consumer, 2, produced);
  puts("waiting for the second queue");
  CHECK(clFinish(consumer->queue));
}

int main(void) {
  Device producer = open_device(), consumer = producer;
  cl_int status;
  consumer.queue = clCreateCommandQueue(consumer.context, consumer.id, 0, &status);
  CHECK(status);

  cl_event produced = queue_write(&producer, 1, NULL);
  consume(&consumer, produced);
  return read_cell(&consumer) == 2 ? 0 : 1;
}
