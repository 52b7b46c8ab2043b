/* A library that calls back on a thread of its own, as drivers and profilers do. */
#include <pthread.h>

typedef void (*callback_t)(void);

static void *thread_main(void *callback) {
  (*(callback_t *)callback)();
  return NULL;
}

/* Returns 0, or an errno value. */
int run_on_thread(callback_t callback) {
  pthread_t thread;
  int error = pthread_create(&thread, NULL, thread_main, &callback);
  return error ? error : pthread_join(thread, NULL);
}
