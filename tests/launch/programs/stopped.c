/* The last rank stops before a barrier. A child of it asks the launcher for the job's status, and resumes it once
 * the file $LOG shows that it is stopped and awaited. */
#include "job.h"

#include <signal.h>

int main(int argc, char **argv) {
  join(&argc, &argv);
  barrier();
  if (rank == size - 1) {
    char script[1024];
    snprintf(script, sizeof script,
             "(until grep -q 'is stopped' \"$LOG\" && grep -q 'barrier.* waits for rank %u ' \"$LOG\"; do"
             " kill -USR2 $LAUNCHER; sleep 0.2; done; kill -CONT %d) &",
             size - 1, (int)getpid());
    REQUIRE(system(script) == 0);
    raise(SIGSTOP);
  }
  barrier();
  introduce();
  return 0;
}
