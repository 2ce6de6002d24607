/* Cases for the conformance harness that load a network. Each prints what it measured. */
#include <sys/resource.h>

#include "../conformance/harness.h"

static counter_t arrived;

HANDLER(sink, MEDIUM_REQUEST, 1, UNUSED gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t sender) {
  CHECK_BYTES(data, bytes < 64 ? bytes : 64, sender);
  count_one(&arrived);
}

static long peak_kib(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_maxrss;
}

/* Rank 0 stays out of the library while the others offer it far more than any rank may hold. */
static void flood_a_stalled_rank(size_t bytes, uint32_t each) {
  enum { MOST_GROWTH_KIB = 16 << 10 };
  const long before = peak_kib();
  char *data = filled(bytes, me);
  if (me == 0) {
    sleep_ms(500);
    await_count(&arrived, each * (ranks - 1));
  }
  for (uint32_t i = 0; me != 0 && i < each; i++) gex_AM_RequestMedium1(world, 0, sink, data, bytes, GEX_EVENT_NOW, 0, me);
  free(data);
  barrier();
  if (me < 2) printf("rank %u grew by %ld KiB\n", me, peak_kib() - before);
  CHECK(peak_kib() - before < MOST_GROWTH_KIB);
}

CASE(stalled, large_messages) { flood_a_stalled_rank(gex_AM_LUBRequestMedium(), 400); }

CASE(stalled, small_messages) { flood_a_stalled_rank(8, 20000); }

CASE(crowd, a_thousand_barriers) {
  const gasnett_tick_t start = gasnett_ticks_now();
  for (int i = 0; i < 1000; i++) barrier();
  if (me == 0) printf("1000 barriers took %.3f s\n", gasnett_ticks_to_ns(gasnett_ticks_now() - start) * 1e-9);
}

CASE(crowd, a_message_to_the_next_rank) {
  char data[8];
  fill(data, sizeof data, me);
  gex_AM_RequestMedium1(world, next, sink, data, sizeof data, GEX_EVENT_NOW, 0, me);
  await_count(&arrived, 1);
}

/* Prints the size of the pages of this rank's segment, after writing to all of the next rank's. */
NAMED_CASE(pages, of_the_segment) {
  char *data = filled(SEGMENT_BYTES, me), line[256];
  gex_RMA_PutBlocking(world, next, base[next], data, SEGMENT_BYTES, 0);
  barrier();
  CHECK_BYTES(base[me], SEGMENT_BYTES, previous);
  FILE *mappings = fopen("/proc/self/smaps", "r");
  uintptr_t start = 0, end = 0, first, last;
  for (unsigned kib; fgets(line, sizeof line, mappings);) {
    if (sscanf(line, "%lx-%lx", &first, &last) == 2) start = first, end = last;
    if (sscanf(line, "KernelPageSize: %u", &kib) == 1 && (uintptr_t)base[me] - start < end - start)
      printf("rank %u has pages of %u KiB\n", me, kib);
  }
  fclose(mappings);
  free(data);
}
