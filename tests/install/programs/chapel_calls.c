/* Makes the calls of Chapel 2's communication layer, in its order: chapel_calls [defer|halt]
 * "defer" starts the library's progress threads itself. With "halt" the last rank exits alone, with status 7. */
#include <gasnet.h>
#include <gasnet_coll.h>
#include <gasnet_vis.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#if defined(GEX_NO_FLAGS) || defined(GASNET_Safe)
#error "Chapel defines these itself"
#endif
#if defined(GASNET_SEGMENT_FAST) + defined(GASNET_SEGMENT_LARGE) + defined(GASNET_SEGMENT_EVERYTHING) != 1
#error "Chapel needs exactly one segment mode"
#endif

#define CHECK(condition) ((condition) ? (void)0 : gasnett_fatalerror("line %d: %s", __LINE__, #condition))
#define OK(call) CHECK((call) == GASNET_OK)
#define HALVES(address) (gasnet_handlerarg_t)(uintptr_t)(address), (gasnet_handlerarg_t)((uintptr_t)(address) >> 32)

enum { DONE = 128, DONE_WITH_DATA, STORE, SEND_BACK, SHUT_DOWN };
enum { WORDS = 4096, MOST_RANKS = 16 };

typedef struct {
  long double strictest_alignment;
  int *done;
  void *from, *to;
} Order;

static gex_Client_t client;
static gex_TM_t team;
static gasnet_seginfo_t segments[MOST_RANKS], hooked;
static gasnet_node_t me, next;
static int shutting_down, stop_polling, polls_itself = 1;
static long outside_segment[WORDS];

static void *whole(gasnet_handlerarg_t low, gasnet_handlerarg_t high) {
  return (void *)((uint32_t)low | (uintptr_t)high << 32);
}

static void raise_flag(int *flag) { __atomic_store_n(flag, 1, __ATOMIC_RELEASE); }
static int is_raised(int *flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }

static void done(gasnet_token_t token, gasnet_handlerarg_t low, gasnet_handlerarg_t high) {
  (void)token;
  raise_flag(whole(low, high));
}

static void done_with_data(gasnet_token_t token, void *data, size_t size, int32_t low, int32_t high) {
  CHECK(data && size == sizeof outside_segment);
  done(token, low, high);
}

static void store(gasnet_token_t token, void *data, size_t size, int32_t a, int32_t b, int32_t low, int32_t high) {
  memcpy(whole(low, high), data, size);
  OK(gasnet_AMReplyShort2(token, DONE, a, b));
}

static void send_back(gasnet_token_t token, void *data, size_t size) {
  Order *order = data;
  CHECK(size == sizeof *order && (uintptr_t)data % 8 == 0);
  OK(gasnet_AMReplyLong2(token, DONE_WITH_DATA, order->from, sizeof outside_segment, order->to, HALVES(order->done)));
}

static void shut_down(gasnet_token_t token) {
  (void)token;
  raise_flag(&shutting_down);
}

static void before_pinning(void *address, uintptr_t size) { hooked = (gasnet_seginfo_t){address, size}; }

static void barrier(int name) {
  int status;
  gasnet_barrier_notify(name, 0);
  while ((status = gasnet_barrier_try(name, 0)) == GASNET_ERR_NOT_READY) sched_yield();
  OK(status);
}

static void initialize(int *argc, char ***argv, gex_Flags_t flags) {
  gex_EP_t endpoint;
  gex_Segment_t segment;
  gex_Rank_t neighbors, on_host, index;
  gasnet_client_attach_hook = &before_pinning;
#ifdef GASNET_CONDUIT_IBV
  setenv("GASNET_PINNED_REGIONS_MAX", "0.95", 0);
  setenv("GASNET_IBV_PORTS_VERBOSE", "0", 0);
  setenv("GASNET_RCV_THREAD", "1", 1);
  setenv("GASNET_SND_THREAD", "0", 0);
  setenv("GASNET_SND_THREAD_POLL_MODE", "exclusive", 0);
#endif
  OK(gex_Client_Init(&client, &endpoint, &team, "chapel", argc, argv, GEX_FLAG_USES_GASNET1 | flags));
  gex_System_QueryNbrhdInfo(NULL, &neighbors, NULL);
#ifdef GASNET_CONDUIT_IBV
  polls_itself = neighbors > 1;
#endif
  me = gasnet_mynode();
  next = (me + 1) % gasnet_nodes();
  gex_System_QueryHostInfo(NULL, &on_host, &index);
  CHECK(on_host == gasnet_nodes() && index == me && on_host <= MOST_RANKS && neighbors >= 1);

  OK(gex_Segment_Attach(&segment, team, gasnet_getMaxLocalSegmentSize()));
  gex_AM_Entry_t table[] = {
      {DONE, done, GEX_FLAG_AM_REQREP | GEX_FLAG_AM_SHORT, 2, NULL, "done"},
      {DONE_WITH_DATA, done_with_data, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_LONG, 2, NULL, "done_with_data"},
      {STORE, store, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 4, NULL, "store"},
      {SEND_BACK, send_back, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, "send_back"},
      {SHUT_DOWN, shut_down, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "shut_down"},
  };
  /* No barrier follows, so rank 0's first message gets here before its handler. */
  if (me == 1) usleep(200000);
  OK(gex_EP_RegisterHandlers(endpoint, table, sizeof table / sizeof *table));
  OK(gasnet_getSegmentInfo(segments, gasnet_nodes()));
#if GASNET_SEGMENT_EVERYTHING
  barrier('g');
  for (gasnet_node_t root = 0; root < gasnet_nodes(); root++) {
    if (root == me) segments[me].addr = aligned_alloc(GASNETT_PAGESIZE, 8 * sizeof outside_segment);
    gex_Event_Wait(gex_Coll_BroadcastNB(team, root, &segments[root], &segments[root], sizeof *segments, 0));
  }
  barrier('m');
#else
  char text[80];
  CHECK(gex_Segment_QuerySize(segment) == segments[me].size);
  CHECK(hooked.addr == segments[me].addr && hooked.size == segments[me].size);
  CHECK(strchr(gasnett_format_number(segments[me].size, text, sizeof text, 1), 'B'));
#endif
  /* Task stacks lie in the heap, between guard pages. */
  CHECK(mprotect((char *)segments[me].addr + 4 * sizeof outside_segment, GASNETT_PAGESIZE, PROT_NONE) == 0);
  gasnet_set_waitmode(GASNET_WAIT_BLOCK);
  CHECK(gex_System_QueryMaxThreads() >= 65535 && GASNETI_MAX_THREADS >= 65535);
}

static void *poll_until_stopped(void *unused) {
  for (; !is_raised(&stop_polling); sched_yield()) OK(gasnet_AMPoll());
  return unused;
}

static void start_deferred_threads(void) {
  unsigned count;
  const gex_ProgressThreadInfo_t *threads;
  pthread_t thread;
  OK(gex_System_QueryProgressThreads(client, &count, &threads, 0));
  CHECK(polls_itself || count > 0);
  for (unsigned i = 0; i < count; i++) {
    CHECK(threads[i].gex_thread_roles & (GEX_THREAD_ROLE_RCV | GEX_THREAD_ROLE_SND));
    if (!polls_itself || threads[i].gex_thread_roles != GEX_THREAD_ROLE_RCV)
      CHECK(pthread_create(&thread, NULL, threads[i].gex_progress_fn, threads[i].gex_progress_arg) == 0);
  }
}

/* Returns the address of the next rank's `outside_segment`, which then holds 0, 3, 6 and so on. */
static long *move_by_messages(void) {
  long *mine = segments[me].addr, *theirs, sent[WORDS];
  int finished = 0;
  if (me == 0) {
    OK(gasnet_AMRequestMedium4(next, STORE, &me, sizeof me, HALVES(&finished), HALVES(segments[next].addr)));
    GASNET_BLOCKUNTIL(is_raised(&finished));
  }
  barrier('e');
  mine[0] = (long)outside_segment;
  barrier('f');
  gex_RMA_GetBlocking(team, &theirs, next, segments[next].addr, sizeof theirs, 0);
  barrier('f');

  for (int i = 0; i < WORDS; i++) sent[i] = 3 * i;
  for (size_t start = 0, size; start < sizeof sent; start += size) {
    size = MIN(sizeof sent - start, gasnet_AMMaxMedium());
    finished = 0;
    OK(gasnet_AMRequestMedium4(next, STORE, (char *)sent + start, size, HALVES(&finished), HALVES((char *)theirs + start)));
    GASNET_BLOCKUNTIL(is_raised(&finished));
  }
  Order order = {0, &finished, theirs, mine};
  finished = 0;
  CHECK(gasnet_AMMaxLongReply() >= sizeof sent);
  OK(gasnet_AMRequestMedium0(next, SEND_BACK, &order, sizeof order));
  /* Without polling: another thread, ours or the library's, must run the handlers. */
  while (!is_raised(&finished)) sched_yield();
  CHECK(memcmp(mine, sent, sizeof sent) == 0);
  return theirs;
}

static void move_directly(void) {
  long *theirs = (long *)segments[next].addr + WORDS, sent[3] = {me + 10, me + 20, me + 30}, back[3] = {0};
  gex_RMA_PutBlocking(team, next, theirs, sent, sizeof *sent, 0);
  gex_Event_t events[] = {gex_RMA_PutNB(team, next, theirs + 1, sent + 1, sizeof *sent, GEX_EVENT_DEFER, 0),
                          gex_RMA_PutNB(team, next, theirs + 2, sent + 2, sizeof *sent, GEX_EVENT_DEFER, 0)};
  while (events[0] != GEX_EVENT_INVALID || events[1] != GEX_EVENT_INVALID) gex_Event_WaitSome(events, 2, 0);
  events[0] = gex_RMA_GetNB(team, back, next, theirs, sizeof back, 0);
  while (gex_Event_TestSome(events, 1, 0) != GASNET_OK) sched_yield();
  CHECK(memcmp(back, sent, sizeof sent) == 0);
}

/* Chapel does not check that a strided copy's remote side lies in the segment. */
static void move_strided(long *theirs) {
  long sent[3] = {-1, -2, -3}, back[6] = {0}, expected[6] = {-1, 3, -2, 9, -3, 15};
  ptrdiff_t dense[] = {sizeof(long)}, sparse[] = {2 * sizeof(long)};
  size_t count[] = {3};
  gex_VIS_StridedPutBlocking(team, next, theirs, sparse, sent, dense, sizeof(long), count, 1, 0);
  gex_VIS_StridedGetBlocking(team, back, dense, next, theirs, dense, sizeof back, count, 0, 0);
  CHECK(memcmp(back, expected, sizeof back) == 0);
}

static void run_a_subprocess(void) {
  int status;
  pid_t child = fork();
  if (child == 0) _exit(execlp("true", "true", (char *)NULL));
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
  int defers = argc > 1 && !strcmp(argv[1], "defer"), halts = argc > 1 && !strcmp(argv[1], "halt");
  pthread_t poller;
  initialize(&argc, &argv, defers ? GEX_FLAG_DEFER_THREADS : 0);
  if (polls_itself) CHECK(pthread_create(&poller, NULL, poll_until_stopped, NULL) == 0);
  if (defers) start_deferred_threads();

  long *theirs = move_by_messages();
  run_a_subprocess();
  move_directly();
  move_strided(theirs);
  barrier('d');
  if (halts && next == 0) gasnet_exit(7);
  while (halts) pause();

  for (gasnet_node_t rank = 1; me == 0 && rank < gasnet_nodes(); rank++) OK(gasnet_AMRequestShort0(rank, SHUT_DOWN));
  while (me != 0 && !is_raised(&shutting_down)) usleep(1000);
  barrier('s');
  raise_flag(&stop_polling);
  if (polls_itself) pthread_join(poller, NULL);
  printf("locale %u is done\n", (unsigned)me);
  barrier('e');
  gasnet_exit(0);
}
