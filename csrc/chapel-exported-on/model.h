/* A MODEL of the part of Chapel's runtime that matters here. It is not Chapel, and has no GPU.
 * The place where code runs is kept in the current task, and only `begin` makes one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { CPU = -1 };

typedef struct {
  int sublocale;
  void (*body)(void);
} Task;

static _Thread_local Task *current_task;

/* `on here.gpus[index]`: with no task, it does nothing and says nothing. */
static inline void on_gpu(int index) {
  if (current_task) current_task->sublocale = index;
}

/* `@assertOnGpu`, with the words in which Chapel's runtime halts. */
static inline void assert_on_gpu(const char *file, int line) {
  if (current_task && current_task->sublocale != CPU) return;
  fprintf(stderr, "%s:%d: error: assertOnGpu() failed\n", file, line);
  exit(1);
}

static inline void *run_task(void *task) {
  current_task = task;
  current_task->body();
  return NULL;
}

/* `sync begin` */
static inline void sync_begin(void (*body)(void)) {
  Task task = {CPU, body};
  pthread_t worker;
  if (pthread_create(&worker, NULL, run_task, &task) || pthread_join(worker, NULL)) exit(2);
}
