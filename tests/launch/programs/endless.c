/* Passes values round until something ends the job. The file "running" shows that it has begun. */
#include "job.h"

int main(int argc, char **argv) {
  join(&argc, &argv);
  attach();
  gasnet_set_waitmode(GASNET_WAIT_BLOCK);
  pass_round(0);
  REQUIRE(fopen("running", "w"));
  for (;; usleep(10000)) pass_round(0);
}
