/* An extension that queues a host function and waits for it. Load libcuda globally first. */
typedef void (*host_function_t)(void *);

int cuLaunchHostFunc(void *stream, host_function_t function, void *data);
int cuStreamSynchronize(void *stream);

/* Returns a CUresult. */
int run_on_stream(host_function_t function) {
  int status = cuLaunchHostFunc(0, function, 0);
  return status ? status : cuStreamSynchronize(0);
}
