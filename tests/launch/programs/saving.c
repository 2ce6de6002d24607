/* Saves its state when it is interrupted: saving all|first|sigwait|forever SIGNAL
 * Once all ranks are ready, the last one sends the signal to the launcher, or with 0 creates the file "ready". */
#include "job.h"

#include <signal.h>

static volatile sig_atomic_t signals;

static void count(int which) {
  (void)which;
  signals++;
}

static void signal_launcher(int which) {
  if (rank == size - 1) REQUIRE(which ? kill(atoi(getenv("LAUNCHER")), which) == 0 : fopen("ready", "w") != NULL);
}

int main(int argc, char **argv) {
  const char *way = argv[1];
  int sent = atoi(argv[2]), which = sent ? sent : SIGINT, waits = !strcmp(way, "sigwait");
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, which);
  join(&argc, &argv);
  if (waits) pthread_sigmask(SIG_BLOCK, &only, NULL);
  else if (rank == 0 || strcmp(way, "first")) signal(which, count);
  barrier();
  signal_launcher(sent);
  if (waits) signals = sigwait(&only, &which) == 0;
  while (!signals) usleep(1000);
  /* Longer than a job gets after a failure. */
  usleep(1500000);
  if (!strcmp(way, "forever")) {
    signal_launcher(sent);
    for (;;) pause();
  }
  printf("rank %u saved after %d signal\n", rank, signals);
  return 0;
}
