/* Calls an exported Chapel procedure from a thread that Chapel did not start. Not yet run. */
#include "squares.h"

int main(int argc, char **argv) {
  chpl_library_init(argc, argv);
  chpl__init_Squares(0, 0);
  int64_t total = sumOfSquares(3);
  chpl_library_finalize();
  return total == 14 ? 0 : 1;
}
