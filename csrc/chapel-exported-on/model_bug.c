/* A MODEL of the Chapel library and its caller. Like compiled Chapel, it reports errors by the
 * line of the Chapel source. */
#include "model.h"

static long total;

static void on_block(void) {
  on_gpu(0);
  assert_on_gpu(SOURCE, 7);
  for (int i = 1; i <= 3; i++) total += i * i;
}

static long sumOfSquares(void) {
  on_block();
  return total;
}

int main(void) { return sumOfSquares() == 14 ? 0 : 1; }
