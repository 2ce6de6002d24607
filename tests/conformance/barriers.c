/* Team barriers, and the named barriers of GASNet-1. */
#include "harness.h"

enum { ANONYMOUS = GASNET_BARRIERFLAG_ANONYMOUS, MISMATCH = GASNET_ERR_BARRIER_MISMATCH };

static void named_barrier(int round) {
  if (round % 3 == 0) {
    CHECK_OK(gasnet_barrier(round, 0));
    return;
  }
  gasnet_barrier_notify(round, 0);
  int status = GASNET_OK;
  if (round % 3 == 1) status = gasnet_barrier_wait(round, 0);
  else GASNET_BLOCKUNTIL((status = gasnet_barrier_try(round, 0)) != GASNET_ERR_NOT_READY);
  CHECK_OK(status);
}

/* A late rank stamps every segment just before it enters. */
CASE(barriers, nobody_leaves_before_all_arrive) {
  for (int round = 1; round <= 24; round++) {
    const size_t slot = 8 * round;
    if (me == round % ranks) {
      sleep_ms(2);
      for (gex_Rank_t rank = 0; rank < ranks; rank++) gex_RMA_PutBlockingVal(world, rank, base[rank] + slot, round, 8, 0);
    }
    if (round % 4) named_barrier(round);
    else barrier();
    CHECK_EQUAL(*(uint64_t *)(base[me] + slot), round);
  }
}

CASE(barriers, many_in_flight) {
  gex_Event_t events[50];
  if (me == 0) sleep_ms(5);
  for (size_t i = 0; i < COUNT(events); i++) events[i] = gex_Coll_BarrierNB(world, 0);
  for (size_t i = COUNT(events); i--;) gex_Event_Wait(events[i]);
  CHECK_OK(gasnet_barrier(0, GASNET_BARRIERFLAG_UNNAMED));
}

CASE(barriers, names_must_match) {
  int name = 0;
  const int last = me == ranks - 1;
  gex_System_SetVerboseErrors(0);
  CHECK_OK(gasnet_barrier(me, ANONYMOUS));
  CHECK(gasnet_barrier_result(&name));

  CHECK_OK(gasnet_barrier(last ? -77 : (int)me, last ? 0 : ANONYMOUS));
  CHECK(!gasnet_barrier_result(&name) && name == -77);

  CHECK_EQUAL(gasnet_barrier(last, 0), ranks > 1 ? MISMATCH : GASNET_OK);
  CHECK_EQUAL(gasnet_barrier(5, last ? GASNET_BARRIERFLAG_MISMATCH : 0), MISMATCH);

  gasnet_barrier_notify(1, 0);
  CHECK_EQUAL(gasnet_barrier_wait(2, 0), MISMATCH);
  gasnet_barrier_notify(1, 0);
  CHECK_OK(gasnet_barrier_wait(2, ANONYMOUS));
  CHECK_OK(gasnet_barrier(9, 0));
  gex_System_SetVerboseErrors(1);
}
