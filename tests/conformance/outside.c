#include "outside.h"

#include <fcntl.h>
#include <sys/mman.h>

static counter_t *counters;
static time_t deadline;
volatile int computing;

static time_t seconds_now(void) { return gasnett_ticks_to_ns(gasnett_ticks_now()) / 1000000000; }

void share_counters(void) {
  const size_t bytes = SHARED_COUNTERS * sizeof *counters;
  char path[64] = "";
  int file = -1;
  if (me == 0) {
    file = memfd_create("counters", 0);
    CHECK(file >= 0 && !ftruncate(file, bytes));
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), file);
  }
  gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, path, path, sizeof path, 0));
  if (me != 0) file = open(path, O_RDWR);
  if (counters) CHECK_OK(munmap(counters, bytes));
  counters = (counter_t *)mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(counters != MAP_FAILED);
  deadline = seconds_now() + gasnett_getenv_int_withdefault("LIVENESS_SECONDS", 60, 0);
  barrier();
  close(file);
}

void add_shared(int counter, uint32_t amount) {
  gasnett_strongatomic32_add(counters + counter, amount, GASNETT_ATOMIC_REL);
}

uint32_t read_shared(int counter) { return gasnett_strongatomic32_read(counters + counter, GASNETT_ATOMIC_ACQ); }

void check_no_hang(const char *file, int line, const char *awaited) {
  if (seconds_now() > deadline) fail(file, line, "waited in vain for %s", awaited);
}

void compute_for(unsigned milliseconds) {
  computing = 1;
  sleep_ms(milliseconds);
  computing = 0;
}
