/* Checks an install on any number of ranks: messages, puts, gets and a reduction with the next rank. */
#include <gasnetex.h>
#include <gasnet_coll.h>

enum { ASK = 200, ANSWER, WORDS = 512 };
static gasnett_atomic_t answer = gasnett_atomic_init(0);

static void expect(int holds, const char *what) {
  if (!holds) gasnett_fatalerror("%s gave a wrong result", what);
}

static void on_ask(gex_Token_t token, void *words, size_t bytes) {
  gex_AM_ReplyShort1(token, ANSWER, 0, ((uint64_t *)words)[bytes / sizeof(uint64_t) - 1]);
}

static void on_answer(gex_Token_t token, gex_AM_Arg_t word) {
  (void)token;
  gasnett_atomic_set(&answer, word, 0);
}

int main(int argc, char **argv) {
  gex_AM_Entry_t handlers[] = {
      {ASK, (gex_AM_Fn_t)on_ask, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, "ask"},
      {ANSWER, (gex_AM_Fn_t)on_answer, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 1, NULL, "answer"},
  };
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  gex_Segment_t segment;
  expect(!gex_Client_Init(&client, &endpoint, &team, "TESTGASNET", &argc, &argv, 0), "init");
  expect(!gex_EP_RegisterHandlers(endpoint, handlers, 2), "registering handlers");
  expect(!gex_Segment_Attach(&segment, team, GASNET_PAGESIZE), "attach");
  const gex_Rank_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team), next = (rank + 1) % size;

  uint64_t sent[WORDS], fetched[WORDS];
  for (int at = 0; at < WORDS; at++) sent[at] = rank + at;
  gex_AM_RequestMedium0(team, next, ASK, sent, sizeof sent / 8, GEX_EVENT_NOW, 0);
  GASNET_BLOCKUNTIL(gasnett_atomic_read(&answer, 0));
  expect(gasnett_atomic_read(&answer, 0) == sent[WORDS / 8 - 1], "a request and its reply");

  /* In everything mode there is no segment, and any memory will do. */
  static uint64_t own[WORDS];
  void *target = NULL;
  for (gex_Rank_t root = 0; root < size; root++) {
    void *address = segment ? gex_Segment_QueryAddr(segment) : (void *)own;
    gex_Event_Wait(gex_Coll_BroadcastNB(team, root, &address, &address, sizeof address, 0));
    if (root == next) target = address;
  }
  gex_RMA_PutBlocking(team, next, target, sent, sizeof sent, 0);
  gex_RMA_GetBlocking(team, fetched, next, target, sizeof fetched, 0);
  expect(!memcmp(sent, fetched, sizeof sent), "a get after a put");

  gex_Event_Wait(gex_Coll_ReduceToAllNB(team, fetched, sent, GEX_DT_U64, 8, 1, GEX_OP_ADD, NULL, NULL, 0));
  expect(fetched[0] == (uint64_t)size * (size - 1) / 2, "a reduction");

  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  if (rank == 0) printf("%s\n%u ranks: done.\n", GASNET_CONFIG_STRING, size);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  gasnet_exit(0);
}
