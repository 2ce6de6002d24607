/* A correct threaded client, for the sanitizers. Its threads and handlers share data only through GASNet's own
 * promises: handler-safe locks, completion, barriers and the order of a request and its reply.
 * With the argument "race" or "overflow" it makes that mistake, which must still be reported. */
#include <gasnetex.h>
#include <gasnet_coll.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

enum { THREADS = 3, ROUNDS = 60, WORDS = 4096, ASK = 200, ANSWER, STORE };
#define CHECK(condition) ((condition) ? (void)0 : gasnett_fatalerror("%s is false", #condition))

typedef struct {
  uint64_t total, put[THREADS][WORDS], stored[THREADS][WORDS];
} segment_t;

typedef struct {
  int index;
  uint64_t question, answer;
  gasnett_atomic_t answers;
  gex_TM_t team;
} thread_t;

static gex_TM_t world;
static gex_AD_t domain;
static gex_Rank_t next;
static segment_t *remote;
static thread_t threads[THREADS];
static gex_HSL_t lock = GEX_HSL_INITIALIZER;
static gasnett_mutex_t mutex = GASNETT_MUTEX_INITIALIZER;
static long handled, finished;
static volatile long unguarded;

static void count_handler(void) {
  gex_HSL_Lock(&lock);
  handled++;
  gex_HSL_Unlock(&lock);
}

static void on_ask(gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t thread) {
  uint64_t *copy = (uint64_t *)malloc(bytes);
  memcpy(copy, data, bytes);
  count_handler();
  gex_AM_ReplyMedium1(token, ANSWER, copy, bytes, GEX_EVENT_NOW, 0, thread);
  free(copy);
}

static void on_store(gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t thread) {
  on_ask(token, data, bytes, thread);
}

/* It may run on any thread, and touches what the asking thread wrote before its request. */
static void on_answer(gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t index) {
  thread_t *thread = &threads[index];
  (void)token;
  CHECK(((uint64_t *)data)[bytes / 8 - 1] == thread->question);
  thread->answer = thread->question;
  gasnett_atomic_increment(&thread->answers, GASNETT_ATOMIC_REL);
}

static void await_answer(thread_t *me, unsigned *expected) {
  ++*expected;
  GASNET_BLOCKUNTIL(gasnett_atomic_read(&me->answers, 0) == *expected);
  CHECK(me->answer == me->question);
}

static void add(const void *left, void *right, size_t count, const void *unused) {
  (void)unused;
  for (size_t at = 0; at < count; at++) ((uint64_t *)right)[at] += ((const uint64_t *)left)[at];
}

static void *work(void *argument) {
  thread_t *me = (thread_t *)argument;
  unsigned expected = 0;
  for (int round = 0; round < ROUNDS; round++) {
    const size_t words = round % 3 ? 1 + round : WORDS, bytes = 8 * words;
    uint64_t *from = (uint64_t *)malloc(bytes), *to = (uint64_t *)malloc(bytes), *there = remote->put[me->index];
    me->question = round;
    for (size_t at = 0; at < words; at++) from[at] = round;

    gex_AM_RequestMedium1(world, next, ASK, from, bytes, GEX_EVENT_NOW, 0, me->index);
    await_answer(me, &expected);
    gex_AM_RequestLong1(world, next, STORE, from, bytes, remote->stored[me->index], GEX_EVENT_GROUP, 0, me->index);
    gex_NBI_Wait(GEX_EC_AM, 0);
    await_answer(me, &expected);

    gex_Event_Wait(gex_RMA_PutNB(world, next, there, from, bytes, GEX_EVENT_DEFER, 0));
    gex_RMA_GetNBI(world, to, next, there, bytes, 0);
    gex_NBI_Wait(GEX_EC_GET, 0);
    CHECK(!memcmp(from, to, bytes));
    const ptrdiff_t stride = 16;
    const size_t pieces = (words + 1) / 2;
    gex_VIS_StridedGetBlocking(world, to, &stride, next, there, &stride, 8, &pieces, 1, 0);
    CHECK(!memcmp(from, to, bytes));
    gex_Event_Wait(gex_AD_OpNB_U64(domain, to, next, &remote->total, GEX_OP_FADD, 1, 0, 0));
    CHECK(to[0] < THREADS * ROUNDS);
    gex_Event_Wait(gex_Coll_ReduceToAllNB(me->team, to, from, GEX_DT_U64, 8, words, GEX_OP_USER, add, NULL, 0));
    CHECK(to[words - 1] == (uint64_t)round * gex_TM_QuerySize(world));
    free(from);
    free(to);
  }
  gasnett_mutex_lock(&mutex);
  finished++;
  gasnett_mutex_unlock(&mutex);
  return NULL;
}

static void *race(void *unused) {
  unguarded++;
  return unused;
}

static void run_threads(void *(*body)(void *)) {
  pthread_t started[THREADS];
  for (int at = 0; at < THREADS; at++) CHECK(!pthread_create(&started[at], NULL, body, &threads[at]));
  for (int at = 0; at < THREADS; at++) CHECK(!pthread_join(started[at], NULL));
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  const gex_Flags_t request = GEX_FLAG_AM_REQUEST;
  gex_AM_Entry_t handlers[] = {
      {ASK, (gex_AM_Fn_t)on_ask, request | GEX_FLAG_AM_MEDIUM, 1, NULL, "ask"},
      {ANSWER, (gex_AM_Fn_t)on_answer, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, 1, NULL, "answer"},
      {STORE, (gex_AM_Fn_t)on_store, request | GEX_FLAG_AM_LONG, 1, NULL, "store"},
  };
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  CHECK(!gex_Client_Init(&client, &endpoint, &world, "SANITIZED", &argc, &argv, 0));
  CHECK(!gasnet_set_waitmode(GASNET_WAIT_BLOCK));
  CHECK(!gex_EP_RegisterHandlers(endpoint, handlers, 3));
  CHECK(!gex_Segment_Attach(&segment, world, 1 << 20));
  next = (gex_TM_QueryRank(world) + 1) % gex_TM_QuerySize(world);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, (void **)&remote, NULL, NULL, 0));
  gex_AD_Create(&domain, world, GEX_DT_U64, GEX_OP_FADD, 0);
  for (int at = 0; at < THREADS; at++) {
    threads[at].index = at;
    gex_TM_Split(&threads[at].team, world, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
  }

  if (!strcmp(mode, "race")) run_threads(race);
  if (!strcmp(mode, "overflow")) {
    void *small = malloc(1000);
    gex_AM_RequestMedium1(world, next, ASK, small, 2000, GEX_EVENT_NOW, 0, 0);
  }
  run_threads(work);

  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  gex_HSL_Lock(&lock);
  CHECK(handled == 2 * THREADS * ROUNDS && finished == THREADS);
  gex_HSL_Unlock(&lock);
  CHECK(((segment_t *)gex_Segment_QueryAddr(segment))->total == THREADS * ROUNDS);
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  printf("done\n");
  if (!strcmp(mode, "gasnet_exit")) gasnet_exit(0);
  return 0;
}
