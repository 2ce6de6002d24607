/* soak SECONDS THREADS GROWTH_KIB: random traffic from many threads, of which every byte is checked. It fails if a
 * rank's private memory grows by more than GROWTH_KIB in the second half of the run. */
#include <gasnetex.h>
#include <gasnet_coll.h>
#include <gasnet_ratomic.h>
#include <gasnet_tools.h>
#include <gasnet_vis.h>

#define CHECK(condition) ((condition) ? (void)0 : gasnett_fatalerror("soak: %s", #condition))

enum { PLOT = 1 << 18, MOST_RANKS = 16, MOST_THREADS = 64, REQUEST = GEX_AM_INDEX_BASE, REPLY };

typedef struct {
  uint64_t random, operations, bytes, additions;
  int number, replies;
  unsigned char source[PLOT], destination[PLOT];
} worker_t;

static gex_TM_t world;
static gex_AD_t counters;
static gex_Rank_t me, ranks;
static int threads, is_over;
/* A segment is a page with a counter, and then a plot for each thread of the job. */
static char *segments[MOST_RANKS];
static worker_t *workers;

static uint64_t draw(worker_t *worker, uint64_t below) {
  worker->random = worker->random * 6364136223846793005u + 1442695040888963407u;
  return (worker->random >> 33) % below;
}

static gex_AM_Arg_t checksum(const unsigned char *bytes, size_t count) {
  uint64_t sum = count, word;
  for (; count >= 8; count -= 8, bytes += 8) memcpy(&word, bytes, 8), sum = sum * 31 + word;
  while (count--) sum = sum * 31 + *bytes++;
  return sum ^ sum >> 32;
}

static void on_request(gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t thread, gex_AM_Arg_t sum) {
  CHECK(checksum(data, bytes) == sum);
  if (bytes > gex_AM_LUBReplyMedium()) bytes = gex_AM_LUBReplyMedium();
  gex_AM_ReplyMedium2(token, REPLY, data, bytes, GEX_EVENT_NOW, 0, thread, checksum(data, bytes));
}

static void on_reply(gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t thread, gex_AM_Arg_t sum) {
  (void)token;
  CHECK(checksum(data, bytes) == sum);
  CHECK(__atomic_sub_fetch(&workers[thread].replies, 1, __ATOMIC_RELEASE) >= 0);
}

static void exchange_messages(worker_t *worker, gex_Rank_t peer, char *long_destination, size_t bytes) {
  const int count = long_destination ? 1 : 1 + draw(worker, 8);
  const gex_AM_Arg_t sum = checksum(worker->source, bytes);
  __atomic_store_n(&worker->replies, count, __ATOMIC_RELAXED);
  if (long_destination)
    gex_AM_RequestLong2(world, peer, REQUEST, worker->source, bytes, long_destination, GEX_EVENT_NOW, 0, worker->number, sum);
  else
    for (int i = 0; i < count; i++)
      gex_AM_RequestMedium2(world, peer, REQUEST, worker->source, bytes, GEX_EVENT_NOW, 0, worker->number, sum);
  GASNET_BLOCKUNTIL(__atomic_load_n(&worker->replies, __ATOMIC_ACQUIRE) == 0);
}

/* Writes fresh bytes to a plot in one of several ways, and reads them back. */
static void step(worker_t *worker) {
  const gex_Rank_t peer = draw(worker, ranks);
  const size_t bytes = 1 + draw(worker, 1u << draw(worker, 19)), piece = 1 + draw(worker, bytes), half = bytes / 2;
  char *const remote =
      segments[peer] + GASNET_PAGESIZE + (size_t)(me * threads + worker->number) * PLOT + draw(worker, PLOT - bytes + 1);
  unsigned char *const source = worker->source;
  const gex_Memvec_t whole = {source, bytes}, parts[] = {{remote, piece}, {remote + piece, bytes - piece}};
  uint64_t old;
  for (size_t i = 0; i < bytes; i += 8) draw(worker, 1), memcpy(source + i, &worker->random, 8);
  worker->operations++;
  switch (draw(worker, 7)) {
    case 0: gex_RMA_PutBlocking(world, peer, remote, source, bytes, 0); break;
    case 1: gex_Event_Wait(gex_RMA_PutNB(world, peer, remote, source, bytes, GEX_EVENT_DEFER, 0)); break;
    case 2:
      gex_RMA_PutNBI(world, peer, remote + half, source + half, bytes - half, GEX_EVENT_NOW, 0);
      gex_RMA_PutNBI(world, peer, remote, source, half, GEX_EVENT_GROUP, 0);
      gex_NBI_Wait(GEX_EC_ALL, 0);
      break;
    case 3: gex_VIS_VectorPutBlocking(world, peer, 2, parts, 1, &whole, 0); break;
    case 4: exchange_messages(worker, peer, remote, bytes); break;
    case 5: exchange_messages(worker, peer, NULL, bytes % (gex_AM_LUBRequestMedium() + 1)); return;
    default:
      gex_Event_Wait(gex_AD_OpNB_U64(counters, &old, peer, segments[peer], GEX_OP_FADD, 1, 0, 0));
      worker->additions++;
      return;
  }
  gex_Event_Wait(gex_RMA_GetNB(world, worker->destination, peer, remote, bytes, 0));
  CHECK(memcmp(worker->destination, source, bytes) == 0);
  worker->bytes += bytes;
}

static void *work(void *worker) {
  while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) step(worker);
  return NULL;
}

static uint64_t over_ranks(gex_OP_t operation, uint64_t mine) {
  gex_Event_Wait(gex_Coll_ReduceToAllNB(world, &mine, &mine, GEX_DT_U64, sizeof mine, 1, operation, NULL, NULL, 0));
  return mine;
}

static long private_kib(void) {
  long resident, shared;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*d %ld %ld", &resident, &shared) == 2);
  fclose(file);
  return (resident - shared) * (getpagesize() / 1024);
}

/* The first thread also takes part in the reductions that decide when to stop. */
static void work_for(uint64_t seconds) {
  const gasnett_tick_t start = gasnett_ticks_now();
  do
    for (int i = 0; i < 20; i++) step(workers);
  while (over_ranks(GEX_OP_MIN, gasnett_ticks_to_us(gasnett_ticks_now() - start)) < seconds * 1000000);
}

static void join_job(int *argc, char ***argv) {
  gex_AM_Entry_t handlers[] = {
      {REQUEST, on_request, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQUEST, 2, NULL, "on_request"},
      {REPLY, on_reply, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REPLY, 2, NULL, "on_reply"},
  };
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  gex_Client_Init(&client, &endpoint, &world, "soak", argc, argv, 0);
  CHECK(*argc == 4);
  me = gex_TM_QueryRank(world), ranks = gex_TM_QuerySize(world), threads = atoi((*argv)[2]);
  CHECK(ranks <= MOST_RANKS && threads >= 1 && threads <= MOST_THREADS);
  CHECK(workers = calloc(threads, sizeof *workers));
  gex_EP_RegisterHandlers(endpoint, handlers, 2);
  gex_Segment_Attach(&segment, world, GASNET_PAGESIZE + (size_t)ranks * threads * PLOT);
  for (gex_Rank_t rank = 0; rank < ranks; rank++)
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, rank, (void **)&segments[rank], NULL, NULL, 0));
  gex_AD_Create(&counters, world, GEX_DT_U64, GEX_OP_FADD, 0);
  gasnet_set_waitmode(GASNET_WAIT_SPINBLOCK);
}

int main(int argc, char **argv) {
  pthread_t others[MOST_THREADS];
  join_job(&argc, &argv);
  for (int i = 0; i < threads; i++) workers[i].number = i, workers[i].random = me * MOST_THREADS + i;
  for (int i = 1; i < threads; i++) CHECK(pthread_create(&others[i], NULL, work, &workers[i]) == 0);
  work_for(atoi(argv[1]) / 2);
  const long midway = private_kib();
  work_for(atoi(argv[1]) / 2);
  const long growth = private_kib() - midway;
  __atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
  for (int i = 1; i < threads; i++) {
    pthread_join(others[i], NULL);
    workers->operations += workers[i].operations, workers->bytes += workers[i].bytes;
    workers->additions += workers[i].additions;
  }

  const uint64_t additions = over_ranks(GEX_OP_ADD, workers->additions);
  CHECK(over_ranks(GEX_OP_ADD, *(uint64_t *)segments[me]) == additions);
  printf("rank %u: %" PRIu64 " rounds, %" PRIu64 " MiB read back, %ld KiB midway, %+ld KiB since\n", me,
         workers->operations, workers->bytes >> 20, midway, growth);
  CHECK(growth <= atol(argv[3]));
  gex_AD_Destroy(counters);
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  gasnet_exit(0);
}
