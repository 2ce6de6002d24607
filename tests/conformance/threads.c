/* Many client threads in the library at once. */
#include "harness.h"

#if GASNET_PAR
enum { WORKERS = 4, ROUNDS = 60, SLICE = 20000 };
static counter_t replies[WORKERS], greetings;

static void run_threads(size_t count, void *(*body)(void *)) {
  pthread_t *threads = (pthread_t *)malloc(count * sizeof *threads);
  pthread_attr_t small;
  CHECK(threads && !pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 256 << 10));
  for (size_t i = 0; i < count; i++) CHECK_OK(pthread_create(threads + i, &small, body, (void *)i));
  for (size_t i = 0; i < count; i++) CHECK_OK(pthread_join(threads[i], NULL));
  pthread_attr_destroy(&small);
  free(threads);
}

HANDLER(work_reply, MEDIUM_REPLY, 2, UNUSED gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t worker,
        gex_AM_Arg_t seed) {
  CHECK_BYTES(data, bytes, seed);
  count_one(replies + worker);
}

HANDLER(work, MEDIUM_REQUEST, 2, gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t worker, gex_AM_Arg_t seed) {
  gex_AM_ReplyMedium2(token, work_reply, data, bytes, GEX_EVENT_NOW, 0, worker, seed);
}

static void *send_and_transfer(void *index) {
  const size_t worker = (size_t)index;
  char data[SLICE], *const remote = base[next] + worker * SLICE;
  for (uint64_t round = 0; round < ROUNDS; round++) {
    uint64_t state = round * WORKERS + worker;
    const size_t seed = state, bytes = 1 + draw(&state, SLICE);
    fill(data, bytes, seed);
    gex_AM_RequestMedium2(world, draw(&state, ranks), work, data, bytes % 512, GEX_EVENT_NOW, 0, worker, seed);
    gex_RMA_PutNBI(world, next, remote, data, bytes, GEX_EVENT_DEFER, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    gex_Event_Wait(gex_RMA_GetNB(world, memset(data, 0, bytes), next, remote, bytes, 0));
    CHECK_BYTES(data, bytes, seed);
  }
  await_count(replies + worker, ROUNDS);
  return NULL;
}

CASE(threads, mixed_traffic) { run_threads(WORKERS, send_and_transfer); }

static gex_TM_t teams[WORKERS];

static void *reduce_on_own_team(void *index) {
  for (int64_t round = 0; round < 15; round++) {
    int64_t sum = round + (intptr_t)index;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(teams[(size_t)index], &sum, &sum, GEX_DT_I64, 8, 1, GEX_OP_ADD, NULL, NULL, 0));
    CHECK_EQUAL(sum, ranks * (round + (intptr_t)index));
  }
  return NULL;
}

CASE(threads, collectives_on_separate_teams) {
  for (int i = 0; i < WORKERS; i++) teams[i] = split(world, 0, 0);
  run_threads(WORKERS, reduce_on_own_team);
  for (int i = 0; i < WORKERS; i++) destroy_team(teams[i]);
}

static gex_Event_t bequeathed[WORKERS];
static char inherited[WORKERS][SLICE];

static void *start_get_and_end(void *index) {
  bequeathed[(size_t)index] = gex_RMA_GetNB(world, inherited[(size_t)index], next, base[next], SLICE, 0);
  return NULL;
}

CASE(threads, events_outlive_their_thread) {
  fill(base[me], SLICE, me);
  barrier();
  run_threads(WORKERS, start_get_and_end);
  gex_Event_WaitAll(bequeathed, WORKERS, 0);
  for (int i = 0; i < WORKERS; i++) CHECK_BYTES(inherited[i], SLICE, next);
}

HANDLER(greet, SHORT_REQUEST, 0, UNUSED gex_Token_t token) { count_one(&greetings); }

static void *greet_once(UNUSED void *index) {
  gex_AM_RequestShort0(world, next, greet, 0);
  return NULL;
}

enum { CROWD = 2000 };
static pthread_barrier_t all_alive;

static void *greet_among_the_crowd(void *index) {
  greet_once(index);
  pthread_barrier_wait(&all_alive);
  gex_RMA_PutNBIVal(world, next, base[next] + 8 * (size_t)index, (size_t)index + 1, 8, 0);
  gex_NBI_Wait(GEX_EC_PUT, 0);
  return NULL;
}

NAMED_CASE(threads, two_thousand_alive) {
  CHECK_OK(pthread_barrier_init(&all_alive, NULL, CROWD));
  if (me == 0) run_threads(CROWD, greet_among_the_crowd);
  barrier();
  if (previous != 0) return;
  await_count(&greetings, CROWD);
  for (size_t i = 0; i < CROWD; i++) CHECK_EQUAL(((uint64_t *)base[me])[i], i + 1);
}

static long resident_bytes(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

/* The allowance is under 50 bytes for each thread that ended after the warm-up. */
NAMED_CASE(threads, a_hundred_thousand_come_and_go) {
  enum { BATCH = 250, BATCHES = 400, ALLOWANCE = 4 << 20 };
  long settled = 0;
  for (int batch = 0; me == 0 && batch < BATCHES; batch++) {
    run_threads(BATCH, greet_once);
    gasnet_AMPoll();
    if (batch == BATCHES / 10) settled = resident_bytes();
  }
  if (me == 0) CHECK(resident_bytes() < settled + ALLOWANCE);
  if (previous == 0) await_count(&greetings, BATCH * BATCHES);
}
#endif
