/* Rank 0 waits for 200,000 reductions at once: event_arrays all|some LENGTH
 * Their events are spread over an array of LENGTH, to make each pass over it dear. */
#include "job.h"

enum { COUNT = 200000 };

static int64_t values[COUNT], sums[COUNT];

int main(int argc, char **argv) {
  const size_t length = atol(argv[2]), stride = length / COUNT;
  gex_Event_t *events = calloc(length, sizeof *events);
  gex_TM_t twin;
  join(&argc, &argv);
  gex_TM_Split(&twin, team, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
  /* None can finish before rank 0 has started all. */
  if (rank != 0) barrier();
  for (size_t at = 0; at < COUNT; at++) {
    values[at] = at + rank;
    events[at * stride] =
        gex_Coll_ReduceToOneNB(twin, 0, sums + at, values + at, GEX_DT_I64, 8, 1, GEX_OP_ADD, NULL, NULL, 0);
  }
  if (rank == 0) barrier();
  if (rank != 0 || !strcmp(argv[1], "all")) gex_Event_WaitAll(events, length, 0);
  for (size_t at = 0; at < COUNT; at++) {
    while (!strcmp(argv[1], "some") && events[at * stride] != GEX_EVENT_INVALID) gex_Event_WaitSome(events, length, 0);
    REQUIRE(events[at * stride] == GEX_EVENT_INVALID);
    REQUIRE(rank != 0 || sums[at] == (int64_t)(at * size + size * (size - 1) / 2));
  }
  barrier();
  puts("all sums are right");
  return 0;
}
