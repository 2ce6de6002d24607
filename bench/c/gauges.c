// What a library costs while it has nothing to do.
#include "bench.h"

static void sleep_for(double seconds) {
  double end = seconds_on(CLOCK_MONOTONIC) + seconds;
  for (double left = seconds; left > 0; left = end - seconds_on(CLOCK_MONOTONIC))
    nanosleep(&(struct timespec){(time_t)left, (long)((left - (time_t)left) * 1e9)}, NULL);
}

// Rank 0 polls, by its CPU clock, while the others sleep outside the library.
double idle_poll_ns(void) {
  enum { BATCH = 4096 };
  double settling = 0.002 * job.ranks;
  long polls = 0;
  greet_everyone();
  sleep_for(job.rank == 0 ? settling : 2 * settling + job.seconds);
  double start = seconds_on(CLOCK_THREAD_CPUTIME_ID), end = seconds_on(CLOCK_MONOTONIC) + job.seconds;
  if (job.rank == 0) do {
      for (int i = 0; i < BATCH; i++) poll_once();
      polls += BATCH;
    } while (seconds_on(CLOCK_MONOTONIC) < end);
  double used = seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
  barrier();
  return used * 1e9 / (double)polls;
}

// Rank 0, with all its threads, waits in a barrier for ranks that sleep.
double blocked_cpu_percent(void) {
  wait_politely(1);
  barrier();
  double cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID), wall = seconds_on(CLOCK_MONOTONIC);
  if (job.rank != 0) sleep_for(10 * job.seconds);
  barrier();
  double share = (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds_on(CLOCK_MONOTONIC) - wall);
  wait_politely(0);
  return 100 * share;
}

// The mean proportional set size, in which a shared page counts once over all ranks. The window is 64 KiB.
double memory_mib(void) {
  int64_t kib = 0, total;
  char line[256];
  greet_everyone();
  FILE *sizes = fopen("/proc/self/smaps_rollup", "r");
  CHECK(sizes);
  while (fgets(line, sizeof line, sizes))
    if (!strncmp(line, "Pss:", 4)) kib = atol(line + 4);
  fclose(sizes);
  CHECK(kib > 0);
  sum_over_ranks(&total, &kib, 1);
  return (double)total / 1024 / job.ranks;
}

// The harness times the whole job.
double only_barrier(void) {
  barrier();
  return 0;
}
