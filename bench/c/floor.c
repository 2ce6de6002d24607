// The floor: the time that one cache line takes from rank 0's CPU to its partner's and back. A hypervisor may move
// the CPUs at any time, which changes it tenfold, so only figures with the same floor can be compared.
#include "bench.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, LINES = 16, TRIPS = 64 };
static atomic_long *page;

void open_floor(void) {
  int place[2] = {getpid(), job.rank == 0 ? memfd_create("floor", 0) : -1};
  if (job.rank == 0) CHECK(ftruncate(place[1], PAGE) == 0);
  broadcast(place, sizeof place);
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", place[0], place[1]);
  page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
  CHECK(page != MAP_FAILED);
}

static int by_size(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

// The median over several lines, since a line's address decides which slice of the cache it passes through.
double floor_ns(void) {
  double times[LINES] = {0};
  barrier();
  for (int line = 0; page && line < LINES; line++) {
    atomic_long *word = page + line * (PAGE / LINES / sizeof *page);
    double start = seconds_on(CLOCK_MONOTONIC);
    for (int trip = 0; trip < TRIPS && (job.rank == 0 || job.rank == job.partner); trip++) {
      if (job.rank == 0) atomic_store_explicit(word, 1, memory_order_release);
      while (atomic_load_explicit(word, memory_order_acquire) == (job.rank == 0)) {}
      if (job.rank != 0) atomic_store_explicit(word, 0, memory_order_release);
    }
    times[line] = (seconds_on(CLOCK_MONOTONIC) - start) * 1e9 / TRIPS;
  }
  qsort(times, LINES, sizeof *times, by_size);
  broadcast(times, sizeof times);
  return times[LINES / 2];
}
