// What one operation asks of a verbs adapter: work requests, doorbells and completions, at the rank that starts it.
// Rank 0 works on the last rank. The argument is the count of operations in a row.
#include <gasnetex.h>

#include <gasnet_coll.h>
#include <gasnet_ratomic.h>

enum { WINDOW = 1 << 20, COUNTERS = 3, PING = GEX_AM_INDEX_BASE, PONG, DROP };

static const char *const counters[COUNTERS] = {"work requests", "doorbells", "completions"};
static gex_TM_t team;
static gex_AD_t sums;
static gex_Rank_t peer;
static char *here, *there;
static volatile int answered;

static void ping(gex_Token_t token) { gex_AM_ReplyShort0(token, PONG, 0); }
static void pong(gex_Token_t token) { (void)token, answered = 1; }
static void drop(gex_Token_t token, void *payload, size_t size) { (void)token, (void)payload, (void)size; }

static void round_trip(size_t size) {
  (void)size, answered = 0;
  gex_AM_RequestShort0(team, peer, PING, 0);
  GASNET_BLOCKUNTIL(answered);
}
static void medium(size_t size) { gex_AM_RequestMedium0(team, peer, DROP, here, size, GEX_EVENT_NOW, 0); }
static void long_message(size_t size) { gex_AM_RequestLong0(team, peer, DROP, here, size, there, GEX_EVENT_GROUP, 0); }
static void put(size_t size) { gex_RMA_PutBlocking(team, peer, there, here, size, 0); }
static void get(size_t size) { gex_RMA_GetBlocking(team, here, peer, there, size, 0); }
static void start_put(size_t size) { gex_RMA_PutNBI(team, peer, there, here, size, GEX_EVENT_DEFER, 0); }
static void start_get(size_t size) { gex_RMA_GetNBI(team, here, peer, there, size, 0); }
static void fetch_add(size_t size) {
  gex_Event_Wait(gex_AD_OpNB_U64(sums, (uint64_t *)here, peer, there, GEX_OP_FADD, size, 0, 0));
}

static const struct {
  const char *name;
  void (*run)(size_t);
  size_t size;
} rows[] = {
    {"round trip", round_trip, 0}, {"Medium flood", medium, 8},     {"Medium flood", medium, 2048},
    {"Long flood", long_message, 16384}, {"put", put, 8},           {"put", put, 256 << 10},
    {"get", get, 8},               {"put flood", start_put, 8},     {"get flood", start_get, 8},
    {"fetch-add", fetch_add, 8},
};

static void measure(int count) {
  printf("| Operation | Bytes | Work requests | Doorbells | Completions |\n|---|---|---|---|---|\n");
  for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
    uint64_t before[COUNTERS];
    for (int i = 0; i < COUNTERS; i++) before[i] = gasnetrs_network_counter(counters[i]);
    for (int i = 0; i < count; i++) rows[row].run(rows[row].size);
    gex_NBI_Wait(GEX_EC_ALL, 0);
    printf("| %s | %zu |", rows[row].name, rows[row].size);
    for (int i = 0; i < COUNTERS; i++) printf(" %.2f |", (double)(gasnetrs_network_counter(counters[i]) - before[i]) / count);
    printf("\n");
    round_trip(0);
  }
}

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  gex_AM_Entry_t handlers[] = {
      {PING, (gex_AM_Fn_t)ping, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
      {PONG, (gex_AM_Fn_t)pong, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
      {DROP, (gex_AM_Fn_t)drop, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDLONG, 0, NULL, NULL},
  };
  if (gex_Client_Init(&client, &endpoint, &team, "VERBS_WORK", &argc, &argv, 0) ||
      gex_EP_RegisterHandlers(endpoint, handlers, 3) || gex_Segment_Attach(&segment, team, WINDOW))
    return 1;
  int count = argc > 1 ? atoi(argv[1]) : 1000;
  if (count < 1) gasnett_fatalerror("the count of operations is '%s'; give a number from 1 up", argv[1]);
  if (!gasnetrs_network_counter(counters[0]))
    gasnett_fatalerror("this job does not use verbs; run it on ibv, on two hosts or with GASNET_SUPERNODE_MAXSIZE=1");
  gex_AD_Create(&sums, team, GEX_DT_U64, GEX_OP_FADD, 0);
  peer = gex_TM_QuerySize(team) - 1;
  here = gex_Segment_QueryAddr(segment);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, peer, (void **)&there, NULL, NULL, 0));
  if (gex_TM_QueryRank(team) == 0) measure(count);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  gasnet_exit(0);
}
