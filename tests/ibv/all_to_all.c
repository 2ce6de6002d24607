/* Every rank sends to, puts to and gets from every other, with too few queue pairs to connect them all at once. */
#include <gasnetex.h>
#include <gasnet_coll.h>
#include <gasnet_tools.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ASK = GEX_AM_INDEX_BASE, ANSWER, DELIVER };
enum { MOST_RANKS = 8, ROUNDS = 2, BURST = 3, MEDIUM = 500, BLOCK = 9000 };

/* What each rank puts here, and what it sends here as a Long. */
typedef char segment_t[ROUNDS][MOST_RANKS][2][BLOCK];

static gex_TM_t team;
static gex_Rank_t me, ranks;
/* How often each message has arrived, by handler, sender and number. */
static int seen[3][MOST_RANKS][ROUNDS * BURST];
static volatile unsigned arrivals;

#define REQUIRE(condition) ((condition) ? (void)0 : gasnett_fatalerror("line %d: %s", __LINE__, #condition))

static char *pattern(char *bytes, size_t size, gex_Rank_t from, gex_Rank_t to, int number) {
  for (size_t i = 0; i < size; i++) bytes[i] = (char)(i % 251 + 3 * from + 29 * to + 101 * number);
  return bytes;
}

static void check(const void *bytes, size_t size, gex_Rank_t from, gex_Rank_t to, int number) {
  static char expected[BLOCK];
  REQUIRE(!memcmp(bytes, pattern(expected, size, from, to, number), size));
}

static void arrive(int handler, void *data, size_t size, gex_Rank_t from, int number) {
  REQUIRE(size == (handler == DELIVER ? BLOCK : MEDIUM) && !seen[handler - ASK][from][number]++);
  check(data, size, from, me, number);
  arrivals++;
}

static void ask(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t from, gex_AM_Arg_t number) {
  char reply[MEDIUM];
  arrive(ASK, data, size, from, number);
  gex_AM_ReplyMedium2(token, ANSWER, pattern(reply, size, me, from, number), size, GEX_EVENT_NOW, 0, me, number);
}

static void answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t from, gex_AM_Arg_t number) {
  (void)token, arrive(ANSWER, data, size, from, number);
}

static void deliver(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t from, gex_AM_Arg_t number) {
  (void)token, arrive(DELIVER, data, size, from, number);
}

static void visit(gex_Rank_t peer, int round) {
  char bytes[BLOCK], fetched[BLOCK];
  segment_t *there;
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, peer, (void **)&there, NULL, NULL, 0));
  for (int number = round * BURST; number < (round + 1) * BURST; number++)
    gex_AM_RequestMedium2(team, peer, ASK, pattern(bytes, MEDIUM, me, peer, number), MEDIUM, GEX_EVENT_NOW, 0, me, number);
  pattern(bytes, BLOCK, me, peer, round);
  gex_AM_RequestLong2(team, peer, DELIVER, bytes, BLOCK, (*there)[round][me][1], GEX_EVENT_NOW, 0, me, round);
  gex_RMA_PutBlocking(team, peer, (*there)[round][me][0], bytes, BLOCK, 0);
  gex_RMA_GetBlocking(team, fetched, peer, (*there)[round][me][0], BLOCK, 0);
  check(fetched, BLOCK, me, peer, round);
}

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  gex_AM_Entry_t handlers[] = {
      {ASK, (gex_AM_Fn_t)ask, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 2, NULL, NULL},
      {ANSWER, (gex_AM_Fn_t)answer, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, 2, NULL, NULL},
      {DELIVER, (gex_AM_Fn_t)deliver, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_LONG, 2, NULL, NULL},
  };
  REQUIRE(!gex_Client_Init(&client, &endpoint, &team, "ALL_TO_ALL", &argc, &argv, 0));
  me = gex_TM_QueryRank(team), ranks = gex_TM_QuerySize(team);
  REQUIRE(ranks <= MOST_RANKS && !gex_EP_RegisterHandlers(endpoint, handlers, 3));
  REQUIRE(!gex_Segment_Attach(&segment, team, 1 << 20));

  for (int round = 0; round < ROUNDS; round++)
    for (gex_Rank_t step = 1; step < ranks; step++) visit((me + step) % ranks, round);
  GASNET_BLOCKUNTIL(arrivals == (ranks - 1) * ROUNDS * (2 * BURST + 1));
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  segment_t *here = gex_Segment_QueryAddr(segment);
  for (int round = 0; round < ROUNDS; round++)
    for (gex_Rank_t peer = 0; peer < ranks; peer++)
      if (peer != me) check((*here)[round][peer][0], BLOCK, peer, me, round);

  printf("rank %u is right, with %" PRIu64 " queue pairs and %s closed\n", (unsigned)me,
         gasnetrs_network_counter("most queue pairs"), gasnetrs_network_counter("closed connections") ? "some" : "none");
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  gasnet_exit(0);
}
