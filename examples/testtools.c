/* Checks an install's gasnet_tools.h, which needs no job: a timer, a lock and atomics between two threads. */
#include <gasnet_tools.h>

enum { ROUNDS = 100000, PAUSE_NS = 1000000 };
static gasnett_mutex_t mutex = GASNETT_MUTEX_INITIALIZER;
static gasnett_atomic_t atomic_count = gasnett_atomic_init(0);
static int locked_count;

static void *count(void *unused) {
  for (int round = 0; round < ROUNDS; round++) {
    gasnett_atomic_increment(&atomic_count, 0);
    gasnett_mutex_lock(&mutex);
    locked_count++;
    gasnett_mutex_unlock(&mutex);
  }
  return unused;
}

int main(void) {
  const gasnett_tick_t start = gasnett_ticks_now();
  gasnett_nsleep(PAUSE_NS);
  if (gasnett_ticks_to_ns(gasnett_ticks_now() - start) < PAUSE_NS) gasnett_fatalerror("the timer runs slow");

  pthread_t other;
  if (pthread_create(&other, NULL, count, NULL)) gasnett_fatalerror("pthread_create failed");
  count(NULL);
  pthread_join(other, NULL);
  if (locked_count != 2 * ROUNDS || gasnett_atomic_read(&atomic_count, 0) != 2 * ROUNDS) {
    gasnett_fatalerror("an update was lost");
  }
  printf("%s, with %d CPUs\nDone.\n", gasnett_gethostname(), gasnett_cpu_count());
  return 0;
}
