/* The progress thread, and sleeping while waiting. */
#include "harness.h"

static counter_t arrivals;

HANDLER(note_arrival, SHORT_REQUEST, 0, UNUSED gex_Token_t token) { count_one(&arrivals); }

CASE(progress, handlers_run_unpolled_only_with_a_receive_thread) {
  const int has_thread = gasnett_getenv_yesno_withdefault("GASNET_RCV_THREAD", 0);
  CHECK_EQUAL(!!gex_System_QueryHiddenAMConcurrencyLevel(), has_thread);
  CHECK(has_thread <= GASNET_HIDDEN_AM_CONCURRENCY_LEVEL);
  /* Long enough for a thread to have gone to sleep. */
  sleep_ms(30);
  gex_AM_RequestShort0(world, next, note_arrival, 0);
  for (int waited = 0; has_thread && !gasnett_strongatomic32_read(&arrivals, 0); waited++) sleep_ms(1), CHECK(waited < 60000);
  await_count(&arrivals, 1);
}

CASE(progress, a_request_to_oneself_needs_no_poll) {
  gex_AM_RequestShort0(world, me, note_arrival, 0);
  for (int waited = 0; !gasnett_strongatomic32_read(&arrivals, 0); waited++) sleep_ms(1), CHECK(waited < 60000);
  await_count(&arrivals, 1);
}

CASE(progress, only_deferred_threads_can_be_queried) {
  unsigned count;
  const gex_ProgressThreadInfo_t *threads;
  gex_System_SetVerboseErrors(0);
  if (!deferred_threads) CHECK_EQUAL(gex_System_QueryProgressThreads(client, &count, &threads, 0), GASNET_ERR_RESOURCE);
  gex_System_SetVerboseErrors(1);
}

static double seconds_on(clockid_t clock) {
  struct timespec now;
  CHECK_OK(clock_gettime(clock, &now));
  return now.tv_sec + now.tv_nsec / 1e9;
}

/* A spinning rank would use a whole share of a core. Rank 0 is late for a message, a barrier and a broadcast. */
NAMED_CASE(progress, blocked_ranks_sleep_and_wake) {
  CHECK_OK(gasnet_set_waitmode(GASNET_WAIT_BLOCK));
  barrier();
  const double wall = seconds_on(CLOCK_MONOTONIC), used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  for (int wait = 0; wait < 3; wait++) {
    if (me == 0) sleep_ms(500);
    if (wait == 0) {
      for (gex_Rank_t rank = 0; me == 0 && rank < ranks; rank++) gex_AM_RequestShort0(world, rank, note_arrival, 0);
      await_count(&arrivals, 1);
    } else {
      uint32_t word = me;
      gex_Event_Wait(wait == 1 ? gex_Coll_BarrierNB(world, 0) : gex_Coll_BroadcastNB(world, 0, &word, &word, 4, 0));
      CHECK_EQUAL(word, wait == 1 ? me : 0);
    }
  }
  const double share = (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds_on(CLOCK_MONOTONIC) - wall);
  if (share > 0.2) fail(__FILE__, __LINE__, "a blocked rank used %.0f%% of a core", 100 * share);
}

static void *set_later(void *flag) {
  sleep_ms(30);
  count_one((counter_t *)flag);
  return NULL;
}

/* No message announces either change, so a sleeper has to look again by itself. */
CASE(progress, waits_notice_plain_stores) {
  static counter_t flag;
  pthread_t setter;
  CHECK_OK(pthread_create(&setter, NULL, set_later, &flag));
  await_count(&flag, 1);
  CHECK_OK(pthread_join(setter, NULL));

  volatile uint64_t *const word = (uint64_t *)base[me];
  *word = 0;
  barrier();
  if (me == 0) sleep_ms(30);
  else GASNET_BLOCKUNTIL(*word == me);
  gex_RMA_PutBlockingVal(world, next, base[next], next, 8, 0);
}
