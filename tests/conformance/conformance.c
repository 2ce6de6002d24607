/* The conformance suite: conformance [OPTION...] [FAMILY | FAMILY.CASE]...
 * With no name it runs every ordinary case. Rank 0 prints a line for each, and "N cases passed" at the end.
 *   --gasnet1        start with gasnet_init and gasnet_attach
 *   --defer-threads  start the progress threads from the client
 *   --unconnected    leave `base` unset, so that most pairs of ranks have exchanged nothing
 *   --spin, --spin-block, --block  choose the wait mode */
#include "harness.h"

gex_Client_t client;
gex_EP_t endpoint;
gex_TM_t world;
gex_Segment_t segment;
gex_Rank_t me, ranks, next, previous;
char *base[MOST_RANKS];
int started_as_gasnet1, deferred_threads;
gex_Memvec_t hooked_segment;

static struct test_case {
  const char *family, *name;
  void (*run)(void);
  int by_default, chosen;
} cases[256];
static size_t case_count;
static const char *running = "start-up";

static gex_AM_Entry_t handlers[100];
static size_t handler_count;

void add_case(const char *family, const char *name, void (*run)(void), int by_default) {
  if (case_count == COUNT(cases)) abort();
  cases[case_count++] = (struct test_case){family, name, run, by_default, 0};
}

gex_AM_Index_t add_handler(gex_AM_Fn_t function, gex_Flags_t flags, unsigned argument_count, const char *name) {
  if (handler_count == COUNT(handlers)) abort();
  const gex_AM_Index_t index = GEX_AM_INDEX_BASE + handler_count;
  handlers[handler_count++] = (gex_AM_Entry_t){index, function, flags, argument_count, name, name};
  return index;
}

void fail(const char *file, int line, const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "CHECK FAILED in %s on rank %u of %u, %s:%d: %s\n", running, me, ranks, file, line, text);
  gasnet_exit(99);
}

/* A null name chooses every ordinary case. */
static void choose(const char *name) {
  int found = 0;
  for (struct test_case *each = cases; each < cases + case_count; each++) {
    const int in_family = !name || !strcmp(name, each->family);
    if (in_family ? each->by_default : !strcmp(name, each->name)) found = each->chosen = 1;
  }
  if (!found) {
    fprintf(stderr, "conformance: no family, case or option is called %s\n", name);
    exit(2);
  }
}

static void start_deferred_threads(void) {
  unsigned count;
  const gex_ProgressThreadInfo_t *lent;
  gex_ProgressThreadInfo_t threads[8];
  CHECK_OK(gex_System_QueryProgressThreads(client, &count, &lent, 0));
  CHECK(count <= COUNT(threads));
  int receives = 0;
  for (unsigned i = 0; i < count; i++) {
    threads[i] = lent[i];
    CHECK(threads[i].gex_device_list[0] && threads[i].gex_thread_roles);
    receives |= !!(threads[i].gex_thread_roles & GEX_THREAD_ROLE_RCV);
  }
  CHECK_EQUAL(receives, !!gex_System_QueryHiddenAMConcurrencyLevel());
  for (unsigned i = 0; i < count; i++) {
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, threads[i].gex_progress_fn, threads[i].gex_progress_arg));
  }
}

static void note_segment(void *address, uintptr_t bytes) { hooked_segment = (gex_Memvec_t){address, bytes}; }

static void start(int *argc, char ***argv) {
  gasnet_client_attach_hook = note_segment;
  if (started_as_gasnet1) {
    CHECK_OK(gasnet_init(argc, argv));
    /* This table gives neither categories nor argument counts, so the handlers that inspect their entry stay out. */
    gasnet_handlerentry_t table[COUNT(handlers)];
    size_t kept = 0, moved = 0;
    for (gex_AM_Entry_t *each = handlers; each < handlers + handler_count; each++) {
      if (strstr(each->gex_name, "inspect")) handlers[kept++] = *each;
      else table[moved].index = each->gex_index, table[moved++].fnptr = each->gex_fnptr;
    }
    handler_count = kept;
    CHECK_OK(gasnet_attach(table, moved, SEGMENT_BYTES, 0));
    gasnet_QueryGexObjects(&client, &endpoint, &world, &segment);
  } else {
    const gex_Flags_t flags = GEX_FLAG_USES_GASNET1 | (deferred_threads ? GEX_FLAG_DEFER_THREADS : 0);
    CHECK_OK(gex_Client_Init(&client, &endpoint, &world, "conformance", argc, argv, flags));
    CHECK_OK(gex_Segment_Attach(&segment, world, SEGMENT_BYTES));
  }
  me = gex_TM_QueryRank(world);
  ranks = gex_TM_QuerySize(world);
  next = (me + 1) % ranks;
  previous = (me + ranks - 1) % ranks;
  CHECK(ranks <= MOST_RANKS);
  CHECK_OK(gex_EP_RegisterHandlers(endpoint, handlers, handler_count));
  if (deferred_threads) start_deferred_threads();
}

int main(int argc, char **argv) {
  int wait_mode = -1, named = 0, unconnected = 0;
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "--gasnet1")) started_as_gasnet1 = 1;
    else if (!strcmp(argv[i], "--defer-threads")) deferred_threads = 1;
    else if (!strcmp(argv[i], "--unconnected")) unconnected = 1;
    else if (!strcmp(argv[i], "--spin")) wait_mode = GASNET_WAIT_SPIN;
    else if (!strcmp(argv[i], "--spin-block")) wait_mode = GASNET_WAIT_SPINBLOCK;
    else if (!strcmp(argv[i], "--block")) wait_mode = GASNET_WAIT_BLOCK;
    else choose(argv[i]), named = 1;
  }
  if (!named) choose(NULL);

  start(&argc, &argv);
  if (wait_mode >= 0) CHECK_OK(gasnet_set_waitmode(wait_mode));
  barrier();
#if GASNET_SEGMENT_EVERYTHING
  if (!unconnected) share_address(aligned_alloc(GASNET_PAGESIZE, SEGMENT_BYTES), base);
#else
  if (!unconnected) share_address(gex_Segment_QueryAddr(segment), base);
#endif

  int passed = 0;
  for (struct test_case *each = cases; each < cases + case_count; each++) {
    if (!each->chosen) continue;
    const gasnett_tick_t began = gasnett_ticks_now();
    running = each->name;
    each->run();
    barrier();
    passed++;
    if (me == 0) printf("ok %s (%.3f s)\n", running, gasnett_ticks_to_ns(gasnett_ticks_now() - began) / 1e9);
    fflush(stdout);
  }
  if (me == 0) printf("%d cases passed\n", passed);
  fflush(stdout);
  barrier();
  gasnet_exit(0);
}
