/* main updates a cache and waits for a queue whose callback updates the same cache. */
#include <pthread.h>
#include <semaphore.h>

#include "opencl_setup.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int cache_entries;
static sem_t called_back;

static void on_done(cl_event event, cl_int status, void *data) {
  pthread_mutex_lock(&cache_lock);
  cache_entries++;
  pthread_mutex_unlock(&cache_lock);
  sem_post(&called_back);
}

int main(void) {
  Device device = open_device();
  sem_init(&called_back, 0, 0);
  cl_event gate = new_gate(&device);
  CHECK(clSetEventCallback(queue_write(&device, 1, gate), CL_COMPLETE, on_done, NULL));
  queue_write(&device, 2, NULL);

  puts("waiting for the queue");
  pthread_mutex_lock(&cache_lock);
  cache_entries++;
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE)); /* on_done cannot run before this */
  pthread_mutex_unlock(&cache_lock);
  CHECK(clFinish(device.queue));

  sem_wait(&called_back);
  return cache_entries == 2 && read_cell(&device) == 2 ? 0 : 1;
}
