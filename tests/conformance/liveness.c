/* Ranks that flood, stop polling or arrive late, all on one host and with no receive thread.
 * No case measures time. A rank waits outside GASNet for something that only the right behaviour brings about. */
#include "outside.h"

#include <signal.h>

/* The shared counters. */
enum { STALLED, FLOODING, ASKED, DONE, SENT, HANDLED, SERVED, ARRIVED, FINISHED, PROCESS };
enum { LARGE = 60000, NO_REPLY = -1, SEED = 7, ROUNDS = 20, FLOODED_ROUNDS = 4, MOST_UNREFUSED = 1000000 };

static char pattern[65000];
static counter_t replies, replies_due;

static void spin(unsigned microseconds) {
  const gasnett_tick_t began = gasnett_ticks_now();
  while (gasnett_ticks_to_ns(gasnett_ticks_now() - began) < 1000 * (uint64_t)microseconds) continue;
}

HANDLER(take_reply, MEDIUM_REPLY, 1, UNUSED gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t expected) {
  CHECK(!computing && bytes == (size_t)expected && !memcmp(data, pattern, bytes));
  count_one(&replies);
}

static void serve(gex_Token_t token, unsigned microseconds, int reply_bytes, int counter) {
  CHECK(!computing);
  if (microseconds) spin(microseconds);
  if (reply_bytes != NO_REPLY) gex_AM_ReplyMedium1(token, take_reply, pattern, reply_bytes, GEX_EVENT_NOW, 0, reply_bytes);
  add_shared(counter, 1);
  add_shared(HANDLED, 1);
}

HANDLER(serve_short, SHORT_REQUEST, 3, gex_Token_t token, gex_AM_Arg_t work, gex_AM_Arg_t reply, gex_AM_Arg_t counter) {
  serve(token, work, reply, counter);
}

HANDLER(serve_medium, MEDIUM_REQUEST, 4, gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t work,
        gex_AM_Arg_t reply, gex_AM_Arg_t counter, gex_AM_Arg_t expected) {
  CHECK(bytes == (size_t)expected && !memcmp(data, pattern, bytes));
  serve(token, work, reply, counter);
}

typedef struct {
  /* 0 makes it a Short. */
  size_t bytes;
  unsigned handler_microseconds;
  int reply_bytes;
  /* The shared counter that the handler adds to. */
  int counter;
} request_t;

static request_t one_way(size_t bytes) { return (request_t){bytes, 0, NO_REPLY, ARRIVED}; }
static request_t asking_for(int reply_bytes) { return (request_t){0, 0, reply_bytes, ARRIVED}; }

/* Requests whose handlers are slower than their senders. */
static const request_t slow_with_reply = {0, 50, 0, SERVED};
static const request_t slow_one_way = {0, 5, NO_REPLY, SERVED};

/* Returns whether it was accepted. */
static int try_request(gex_Rank_t rank, request_t what, gex_Flags_t flags) {
  const int work = what.handler_microseconds, reply = what.reply_bytes;
  if (what.bytes ? gex_AM_RequestMedium4(world, rank, serve_medium, pattern, what.bytes, GEX_EVENT_NOW, flags, work, reply,
                                         what.counter, what.bytes)
                 : gex_AM_RequestShort3(world, rank, serve_short, flags, work, reply, what.counter)) {
    return 0;
  }
  add_shared(SENT, 1);
  if (reply != NO_REPLY) count_one(&replies_due);
  return 1;
}

static void request(gex_Rank_t rank, request_t what) { CHECK(try_request(rank, what, 0)); }

static void request_until_refused(gex_Rank_t rank, request_t what) {
  POLL_UNTIL(try_request(rank, what, GEX_FLAG_IMMEDIATE));
  for (int accepted = 1; try_request(rank, what, GEX_FLAG_IMMEDIATE); accepted++) CHECK(accepted < MOST_UNREFUSED);
}

static int has_every_reply(void) {
  return gasnett_strongatomic32_read(&replies, 0) == gasnett_strongatomic32_read(&replies_due, 0);
}

static void round_trip(gex_Rank_t rank, size_t bytes) {
  request(rank, (request_t){bytes, 0, (int)bytes, ARRIVED});
  POLL_UNTIL(has_every_reply());
}

static void put_and_get(gex_Rank_t rank, size_t bytes) {
  static char found[sizeof pattern];
  gex_RMA_PutBlocking(world, rank, base[rank], pattern, bytes, 0);
  gex_RMA_GetBlocking(world, memset(found, 0, bytes), rank, base[rank], bytes, 0);
  CHECK(!memcmp(found, pattern, bytes));
}

static void use_every_way(gex_Rank_t rank) {
  round_trip(rank, 0), round_trip(rank, LARGE);
  put_and_get(rank, 8), put_and_get(rank, LARGE);
}

static void flood_until_done(gex_Rank_t rank, request_t what) {
  /* Enough to be given whatever a busy sender gets. */
  enum { WARM_UP = 100 };
  for (int sent = 1; !read_shared(DONE); sent++) {
    request(rank, what);
    if (sent == WARM_UP) add_shared(FLOODING, 1);
    CHECK_NO_HANG("the end of the flood");
  }
}

static void stall_until(int counter, uint32_t count) {
  add_shared(STALLED, 1);
  COMPUTE_UNTIL(read_shared(counter) >= count);
}

/* Every case ends with a check that each accepted request ran once, and was answered. */
static void run_case(gex_Rank_t least_ranks, void (*body)(void)) {
  CHECK(ranks >= least_ranks);
  fill(pattern, sizeof pattern, SEED);
  share_counters();
  body();
  add_shared(FINISHED, 1);
  POLL_UNTIL(read_shared(FINISHED) == ranks);
  POLL_UNTIL(read_shared(HANDLED) >= read_shared(SENT) && has_every_reply());
  barrier();
  CHECK_EQUAL(read_shared(HANDLED), read_shared(SENT));
}

#define LIVENESS_CASE(name, least_ranks)                        \
  static void name(void);                                       \
  NAMED_CASE(liveness, name) { run_case(least_ranks, name); } \
  static void name(void)

/* Floods */

LIVENESS_CASE(a_flooded_rank_returns_from_its_requests, 2) {
  if (me != 0) return flood_until_done(0, slow_with_reply);
  POLL_UNTIL(read_shared(FLOODING) == ranks - 1);
  for (gex_Rank_t sent = 0; sent < ROUNDS; sent++) request(1 + sent % (ranks - 1), one_way(0));
  POLL_UNTIL(read_shared(ARRIVED) == ROUNDS);
  add_shared(DONE, 1);
}

LIVENESS_CASE(a_flooded_rank_gets_through_barriers, 2) {
  for (uint32_t round = 1; round <= FLOODED_ROUNDS; round++) {
    const uint32_t served = read_shared(SERVED);
    if (me == 0) {
      POLL_UNTIL(read_shared(SERVED) > served + 200);
      barrier();
      add_shared(DONE, 1);
      continue;
    }
    const gex_Event_t event = gex_Coll_BarrierNB(world, 0);
    while (read_shared(DONE) < round) request(0, slow_with_reply), CHECK_NO_HANG("rank 0 to leave the barrier");
    gex_Event_Wait(event);
  }
}

static void send_large_messages(uint32_t floods) {
  POLL_UNTIL(read_shared(FLOODING) == floods);
  for (uint32_t round = 1; round <= FLOODED_ROUNDS; round++) {
    request(0, one_way(LARGE));
    POLL_UNTIL(read_shared(ARRIVED) == round);
  }
  add_shared(DONE, 1);
}

static void large_messages_among_floods(request_t small) {
  if (me == 1) send_large_messages(ranks - 2);
  else if (me > 1) flood_until_done(0, small);
}

LIVENESS_CASE(a_large_message_gets_its_turn, 3) { large_messages_among_floods(slow_one_way); }

LIVENESS_CASE(a_broadcast_gets_its_turn, 3) {
  static char found[32 << 10];
  const gex_TM_t pair = split(world, me > 1, 0);
  if (me > 1) flood_until_done(0, slow_one_way);
  else POLL_UNTIL(read_shared(FLOODING) == ranks - 2);
  for (int round = 0; me <= 1 && round < FLOODED_ROUNDS; round++) {
    gex_Event_Wait(gex_Coll_BroadcastNB(pair, 1, memset(found, 0, sizeof found), pattern, sizeof found, 0));
    CHECK(!memcmp(found, pattern, sizeof found));
  }
  if (me == 0) add_shared(DONE, 1);
  destroy_team(pair);
}

#if GASNET_PAR
/* More than a shared-memory mailbox has lanes. */
enum { THREADS = 18 };

static void *send_a_few(UNUSED void *nothing) {
  for (int sent = 0; sent < 100; sent++) request(0, slow_one_way);
  /* A thread that started later could inherit this one's place. */
  POLL_UNTIL(read_shared(SERVED) == 100 * THREADS);
  return NULL;
}

static void *flood_rank_0(UNUSED void *nothing) {
  flood_until_done(0, slow_one_way);
  return NULL;
}

static void start_threads(pthread_t *threads, void *(*body)(void *)) {
  for (int i = 0; i < THREADS; i++) CHECK_OK(pthread_create(threads + i, NULL, body, NULL));
}

static void join_threads(pthread_t *threads) {
  for (int i = 0; i < THREADS; i++) CHECK_OK(pthread_join(threads[i], NULL));
}

LIVENESS_CASE(a_large_message_gets_its_turn_after_threads_have_ended, 3) {
  pthread_t threads[THREADS];
  if (me == 0) POLL_UNTIL(read_shared(SERVED) == 100 * THREADS);
  if (me == 1) start_threads(threads, send_a_few), join_threads(threads);
  barrier();
  /* Slower handlers keep the queue full while a lone sender is off its core. */
  large_messages_among_floods((request_t){0, 50, NO_REPLY, SERVED});
}

LIVENESS_CASE(a_large_message_gets_its_turn_among_threads, 2) {
  pthread_t threads[THREADS];
  if (me != 1) return;
  start_threads(threads, flood_rank_0);
  send_large_messages(THREADS);
  join_threads(threads);
}
#endif

/* Peers that do not poll */

/* Rank 0 loads every rank but the last, and then works with that one. */
static void work_beside_stalled_peers(void (*load)(gex_Rank_t)) {
  const gex_Rank_t last = ranks - 1;
  if (me == last) return;
  if (me != 0) return stall_until(DONE, 1);
  POLL_UNTIL(read_shared(STALLED) == ranks - 2);
  for (gex_Rank_t rank = 1; rank < last; rank++) load(rank);
  for (int round = 0; round < ROUNDS; round++) use_every_way(last);
  add_shared(DONE, 1);
  gex_NBI_Wait(GEX_EC_ALL, 0);
}

static void load_with_requests(gex_Rank_t rank) {
  request_until_refused(rank, one_way(LARGE));
  for (int sent = 0; try_request(rank, one_way(8), GEX_FLAG_IMMEDIATE); sent++) CHECK(sent < MOST_UNREFUSED);
}

/* Mapped memory and adapters need no poll, and may never refuse. */
static void load_with_transfers(gex_Rank_t rank) {
  enum { MOST = 600, BYTES = 4096 };
  static char found[BYTES];
  for (int i = 0; i < MOST; i++) {
    if (gex_RMA_PutNBI(world, rank, base[rank], pattern, BYTES, GEX_EVENT_DEFER, GEX_FLAG_IMMEDIATE)) break;
    if (gex_RMA_GetNBI(world, found, rank, base[rank] + HALF, BYTES, GEX_FLAG_IMMEDIATE)) break;
  }
}

LIVENESS_CASE(requests_to_stalled_peers_hold_up_no_other, 3) { work_beside_stalled_peers(load_with_requests); }

LIVENESS_CASE(transfers_to_stalled_peers_hold_up_no_other, 3) { work_beside_stalled_peers(load_with_transfers); }

LIVENESS_CASE(collectives_start_without_a_late_rank, 2) {
  static char found[32 << 10];
  uint32_t sum = me;
  if (me == 1) stall_until(DONE, ranks - 1);
  POLL_UNTIL(read_shared(STALLED));
  gex_Event_t events[3];
  events[0] = gex_Coll_BroadcastNB(world, 0, memset(found, 0, sizeof found), pattern, sizeof found, 0);
  events[1] = gex_Coll_ReduceToAllNB(world, &sum, &sum, GEX_DT_U32, sizeof sum, 1, GEX_OP_ADD, NULL, NULL, 0);
  events[2] = gex_Coll_BarrierNB(world, 0);
  add_shared(DONE, 1);
  gex_Event_WaitAll(events, COUNT(events), 0);
  CHECK(!memcmp(found, pattern, sizeof found) && sum == ranks * (ranks - 1) / 2);
}

/* For a last rank that shares no memory with rank 0. Rank 0 starts late, so that the requester takes no reply. */
LIVENESS_CASE(a_requester_that_takes_no_replies_holds_up_no_other, 3) {
  if (me == 0) return stall_until(ASKED, 1);
  if (me == ranks - 1) {
    const request_t large_reply = {0, 0, LARGE, SERVED};
    POLL_UNTIL(read_shared(STALLED));
    POLL_UNTIL(try_request(0, large_reply, GEX_FLAG_IMMEDIATE));
    for (int sent = 1; sent < 2000 && try_request(0, large_reply, GEX_FLAG_IMMEDIATE); sent++) continue;
    add_shared(ASKED, 1);
    return stall_until(DONE, ranks - 2);
  }
  POLL_UNTIL(read_shared(SERVED));
  /* Until rank 0 has served all that it will. */
  for (int unchanged = 0; unchanged < ROUNDS;) {
    const uint32_t served = read_shared(SERVED);
    use_every_way(0);
    unchanged = served == read_shared(SERVED) ? unchanged + 1 : 0;
  }
  add_shared(DONE, 1);
}

/* Of every four ranks, one stalls, one floods, and two work with their like. One of those is late. */
LIVENESS_CASE(work_goes_on_among_floods_and_stalls, 4) {
  CHECK(ranks % 4 == 0);
  const gex_Rank_t role = me % 4, first = me - role, groups = ranks / 4;
  const gex_TM_t team = split(world, role >= 2, 0);
  if (role == 0) stall_until(DONE, 1);
  if (role == 1) flood_until_done((first + 6) % ranks, (request_t){0, 2, 0, SERVED});
  if (role == 3) COMPUTE_UNTIL(read_shared(FLOODING) == groups);
  if (role >= 2) {
    POLL_UNTIL(read_shared(STALLED) == groups);
    for (int sent = 0; try_request(first, one_way(8192), GEX_FLAG_IMMEDIATE); sent++) CHECK(sent < MOST_UNREFUSED);
    for (int round = 0; round < 3; round++) {
      uint32_t sum = 1;
      use_every_way(role == 2 ? me + 1 : (me + 3) % ranks);
      gex_Event_Wait(gex_Coll_ReduceToAllNB(team, &sum, &sum, GEX_DT_U32, sizeof sum, 1, GEX_OP_ADD, NULL, NULL, 0));
      CHECK_EQUAL(sum, 2 * groups);
    }
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    add_shared(DONE, 1);
  }
  destroy_team(team);
}

/* Senders that go on to compute */

/* Gives the replies time to arrive, so that a handler that runs without a call is caught. */
static void compute_until_arrived(uint32_t count) {
  COMPUTE_UNTIL(read_shared(ARRIVED) == count);
  compute_for(20);
}

/* With --unconnected and 8 ranks, the collectives so far have not joined these two. */
LIVENESS_CASE(a_first_request_arrives_without_another_call, 4) {
  if (me != 0) return;
  POLL_UNTIL(try_request(3, asking_for(8), GEX_FLAG_IMMEDIATE));
  compute_until_arrived(1);
}

/* The same two. The stop outlasts ibv's time limit for a connection. */
LIVENESS_CASE(a_first_request_waits_for_a_stopped_rank, 4) {
  const int seconds = gasnett_getenv_int_withdefault("GASNET_IBV_CONNECT_TIMEOUT", 0, 0) + 2;
  if (me == 3) add_shared(PROCESS, getpid());
  if (me != 0) return stall_until(DONE, 1);
  POLL_UNTIL(read_shared(STALLED) == ranks - 1);
  CHECK_OK(kill(read_shared(PROCESS), SIGSTOP));
  compute_for(200);
  request(3, asking_for(8));
  for (int tenth = 0; tenth < 10 * seconds; tenth++) gasnet_AMPoll(), compute_for(100);
  CHECK_OK(kill(read_shared(PROCESS), SIGCONT));
  add_shared(DONE, 1);
}

/* The same two. The command in CUT_LINK parts them, so the job has to fail. */
LIVENESS_CASE(a_first_request_over_a_cut_link, 4) {
  if (me == 3) return (void)add_shared(STALLED, 1);
  if (me != 0) return stall_until(DONE, 1);
  POLL_UNTIL(read_shared(STALLED) == ranks - 1);
  compute_for(2000);
  CHECK_OK(system(getenv("CUT_LINK")));
  round_trip(3, 8);
  add_shared(DONE, 1);
}

LIVENESS_CASE(requests_arrive_without_another_call, 2) {
  static const struct { size_t count, bytes; } bursts[] = {{1, 0}, {2, 8}, {200, 8}, {1, 20000}, {3, LARGE}, {30, LARGE}};
  uint32_t sent = 0;
  for (size_t burst = 0; me == 0 && burst < 2 * COUNT(bursts); burst++) {
    const request_t each = {bursts[burst / 2].bytes, 0, 8, ARRIVED};
    for (size_t i = 0; i < bursts[burst / 2].count; i++, sent++) {
      POLL_UNTIL(try_request(ranks - 1, each, burst % 2 ? GEX_FLAG_IMMEDIATE : 0));
    }
    compute_until_arrived(sent);
  }
}

LIVENESS_CASE(a_reply_arrives_without_another_call, 2) {
  static const int sizes[] = {0, 20000, LARGE};
  for (uint32_t round = 0; round < COUNT(sizes); round++) {
    if (me == 0) {
      POLL_UNTIL(read_shared(ARRIVED) > round);
      add_shared(STALLED, 1);
      COMPUTE_UNTIL(read_shared(DONE) > round);
      add_shared(ASKED, 1);
    } else if (me == ranks - 1) {
      request(0, asking_for(sizes[round]));
      COMPUTE_UNTIL(read_shared(STALLED) > round);
      POLL_UNTIL(has_every_reply());
      add_shared(DONE, 1);
      POLL_UNTIL(read_shared(ASKED) > round);
    }
  }
}

/* Rank 0 waits for each of its requests to run, so a slow machine does not add to their number. */
LIVENESS_CASE(a_rank_that_only_sends_still_answers, 2) {
  enum { MOST_REQUESTS = 5 };
  const request_t question = {0, 0, 8, SERVED};
  uint32_t sent = 0;
  for (uint32_t round = 1; round <= 3; round++) {
    if (me == 0) {
      add_shared(STALLED, 1);
      COMPUTE_UNTIL(read_shared(ASKED) == round);
      for (int requests = 0; read_shared(SERVED) < round; requests++) {
        CHECK(requests < MOST_REQUESTS);
        compute_for(50);
        request(ranks - 1, one_way(0));
        sent++;
        COMPUTE_UNTIL(read_shared(ARRIVED) == sent);
      }
      COMPUTE_UNTIL(read_shared(DONE) == round);
    } else if (me == ranks - 1) {
      POLL_UNTIL(read_shared(STALLED) == round);
      request(0, question);
      add_shared(ASKED, 1);
      POLL_UNTIL(has_every_reply());
      add_shared(DONE, 1);
    }
  }
}

/* Several packets arrive in one poll, and the first one's handler outlasts a GASNET_PEER_TIMEOUT of 3 s. */
LIVENESS_CASE(a_slow_handler_is_not_taken_for_a_loss, 2) {
  if (me == 0) return stall_until(DONE, 1), compute_for(50);
  if (me != ranks - 1) return;
  POLL_UNTIL(read_shared(STALLED));
  for (int sent = 0; sent < 8; sent++) request(0, (request_t){6000, sent == 2 ? 4000000u : 0, NO_REPLY, SERVED});
  add_shared(DONE, 1);
}

/* Buffering */

/* The last `senders` ranks send to rank 0, and all meet outside GASNet before it polls. */
static void send_and_meet(gex_Rank_t senders, int count, size_t bytes) {
  if (me == 0) return stall_until(DONE, senders);
  if (me < ranks - senders) return;
  POLL_UNTIL(read_shared(STALLED));
  for (int i = 0; i < count; i++) request(0, one_way(bytes));
  add_shared(DONE, 1);
  COMPUTE_UNTIL(read_shared(DONE) == senders);
}

LIVENESS_CASE(one_medium_from_each_is_buffered, 2) { send_and_meet(ranks - 1, 1, 8192); }

LIVENESS_CASE(twelve_small_mediums_from_each_are_buffered, 2) { send_and_meet(ranks - 1, 12, 8); }

LIVENESS_CASE(nine_large_mediums_are_buffered, 2) { send_and_meet(1, 9, 65000); }

LIVENESS_CASE(more_than_a_window_is_buffered, 2) { send_and_meet(1, 2000, 8192); }

LIVENESS_CASE(half_a_million_small_mediums_are_buffered, 2) { send_and_meet(1, 500000, 8); }

LIVENESS_CASE(two_hundred_small_mediums_are_buffered, 2) { send_and_meet(1, 200, 8); }
