// Start-up and active messages over GASNet-EX.
#include "bench.h"

#include <pthread.h>
#include <stdatomic.h>

gex_TM_t team;
gex_AD_t sums, toggles;
char **windows;

enum { PING = 200, PONG, PING_DATA, PONG_DATA, SINK, SINK_DATA };
static atomic_long answers, arrivals;
static int several_pollers;

// A locked instruction would be a large part of a short message's cost.
static void count(atomic_long *counter) {
  if (several_pollers)
    atomic_fetch_add(counter, 1);
  else
    atomic_store_explicit(counter, *counter + 1, memory_order_release);
}

static void on_ping(gex_Token_t token, gex_AM_Arg_t round) { gex_AM_ReplyShort1(token, PONG, 0, round); }
static void on_pong(gex_Token_t token, gex_AM_Arg_t round) {
  (void)token;
  CHECK(round == answers);
  count(&answers);
}
static void on_ping_data(gex_Token_t token, void *bytes, size_t size, gex_AM_Arg_t round) {
  gex_AM_ReplyMedium1(token, PONG_DATA, bytes, size, GEX_EVENT_NOW, 0, round);
}
static void on_pong_data(gex_Token_t token, void *bytes, size_t size, gex_AM_Arg_t round) {
  CHECK(is_stamped(bytes, size, round));
  on_pong(token, round);
}
static void on_sink(gex_Token_t token, gex_AM_Arg_t filler) {
  (void)token;
  CHECK(filler == FILLER);
  count(&arrivals);
}
static void on_sink_data(gex_Token_t token, void *bytes, size_t size, gex_AM_Arg_t filler) {
  CHECK(is_filled(bytes, size));
  on_sink(token, filler);
}

void join(int *argc, char ***argv) {
  static gex_AM_Entry_t handlers[] = {
      {PING, (gex_AM_Fn_t)on_ping, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 1, NULL, "ping"},
      {PONG, (gex_AM_Fn_t)on_pong, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REPLY, 1, NULL, "pong"},
      {PING_DATA, (gex_AM_Fn_t)on_ping_data, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST, 1, NULL, "ping data"},
      {PONG_DATA, (gex_AM_Fn_t)on_pong_data, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REPLY, 1, NULL, "pong data"},
      {SINK, (gex_AM_Fn_t)on_sink, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 1, NULL, "sink"},
      {SINK_DATA, (gex_AM_Fn_t)on_sink_data, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST, 1, NULL, "sink data"},
  };
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Rank_t host_ranks, host_rank;
  CHECK(gex_Client_Init(&client, &endpoint, &team, "BENCH", argc, argv, 0) == GASNET_OK);
  CHECK(gex_EP_RegisterHandlers(endpoint, handlers, sizeof handlers / sizeof *handlers) == GASNET_OK);
  gex_System_QueryHostInfo(NULL, &host_ranks, &host_rank);
  job = (struct job){.rank = gex_TM_QueryRank(team), .ranks = gex_TM_QuerySize(team),
                     .host_rank = host_rank, .host_ranks = host_ranks};
  // A progress thread may run handlers beside the main one.
  several_pollers = gex_System_QueryHiddenAMConcurrencyLevel() > 0;
}

void open_window(size_t bytes) {
  gex_Segment_t segment;
  CHECK(gex_Segment_Attach(&segment, team, bytes) == GASNET_OK);
  CHECK((windows = calloc(job.ranks, sizeof *windows)));
#if GASNET_SEGMENT_EVERYTHING
  windows[job.rank] = aligned_alloc(4096, bytes);
  for (int rank = 0; rank < job.ranks; rank++)
    gex_Event_Wait(gex_Coll_BroadcastNB(team, rank, &windows[rank], &windows[rank], sizeof *windows, 0));
#else
  for (int rank = 0; rank < job.ranks; rank++)
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, rank, (void **)&windows[rank], NULL, NULL, 0));
#endif
  CHECK((job.window = windows[job.rank]));
  gex_AD_Create(&sums, team, GEX_DT_U64, GEX_OP_FADD | GEX_OP_ADD, 0);
  gex_AD_Create(&toggles, team, GEX_DT_U64, GEX_OP_XOR, 0);
}

void leave(int status) { gasnet_exit(status); }

size_t longest_message(void) { return MIN(gex_AM_LUBRequestMedium(), gex_AM_LUBReplyMedium()); }

void wait_politely(int politely) { gasnet_set_waitmode(politely ? GASNET_WAIT_BLOCK : GASNET_WAIT_SPIN); }

void round_trips(long n, size_t size) {
  answers = 0;
  for (long round = 0; job.rank == 0 && round < n; round++) {
    stamp(job.buffer, size, round);
    if (size)
      gex_AM_RequestMedium1(team, job.partner, PING_DATA, job.buffer, size, GEX_EVENT_NOW, 0, round);
    else
      gex_AM_RequestShort1(team, job.partner, PING, 0, round);
    GASNET_BLOCKUNTIL(answers > round);
  }
}

static void send_filler(int rank, long n, size_t size) {
  memset(job.buffer, FILLER, size);
  for (long i = 0; i < n; i++)
    if (size)
      gex_AM_RequestMedium1(team, rank, SINK_DATA, job.buffer, size, GEX_EVENT_NOW, 0, FILLER);
    else
      gex_AM_RequestShort1(team, rank, SINK, 0, FILLER);
}

static void await_filler(long n) {
  GASNET_BLOCKUNTIL(arrivals >= n);
  CHECK(atomic_exchange(&arrivals, 0) == n);
}

void message_flood(long n, size_t size) {
  if (job.rank == 0) send_filler(job.partner, n, size);
  if (job.rank == job.partner) await_filler(n);
}

void greet_everyone(void) {
  for (int ahead = 1; ahead < job.ranks; ahead++)
    send_filler((job.rank + ahead) % job.ranks, GREETINGS, GREETING_BYTES);
  await_filler(GREETINGS * (job.ranks - 1L));
  barrier();
}

static void *send_and_poll(void *share) {
  enum { BURST = 16 };
  for (long left = (long)share; left > 0; left -= BURST) {
    send_filler(job.partner, MIN(left, BURST), 0);
    poll_once();
  }
  return NULL;
}

void thread_flood(long n, size_t threads) {
  if (job.rank == job.partner) await_filler(n);
  if (job.rank != 0) return;
  pthread_t senders[threads];
  for (size_t i = 0; i < threads; i++)
    CHECK(pthread_create(&senders[i], NULL, send_and_poll, (void *)((n + i) / threads)) == 0);
  for (size_t i = 0; i < threads; i++) CHECK(pthread_join(senders[i], NULL) == 0);
}
