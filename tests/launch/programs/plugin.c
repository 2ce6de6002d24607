/* A client that lives in a shared library. */
#include "job.h"

void run(void) {
  join(NULL, NULL);
  attach();
  pass_round(100);
  introduce();
}
