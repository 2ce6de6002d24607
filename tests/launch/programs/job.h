/* What the launch tests' programs share. */
#include <gasnetex.h>
#include <gasnet_coll.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) \
  do { \
    if (!(condition)) { \
      fprintf(stderr, "ERROR: %s:%d: %s\n", __FILE__, __LINE__, #condition); \
      exit(99); \
    } \
  } while (0)

static gex_Client_t client;
static gex_EP_t endpoint;
static gex_TM_t team;
static gex_Rank_t rank, size;

static inline void join(int *argc, char ***argv) {
  REQUIRE(gex_Client_Init(&client, &endpoint, &team, "LAUNCH", argc, argv, 0) == GASNET_OK);
  rank = gex_TM_QueryRank(team);
  size = gex_TM_QuerySize(team);
}

static inline void barrier(void) { gex_Event_Wait(gex_Coll_BarrierNB(team, 0)); }

static inline void attach(void) {
  gex_Segment_t segment;
  REQUIRE(gex_Segment_Attach(&segment, team, 16 * GASNET_PAGESIZE) == GASNET_OK);
}

static inline int *segment_of(gex_Rank_t owner) {
  void *address;
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, owner, &address, NULL, NULL, 0));
  return address;
}

/* Each rank writes to the next, which shows that they are one job. */
static inline void pass_round(int base) {
  int value = base + (int)rank;
  gex_Rank_t next = (rank + 1) % size;
  gex_RMA_PutBlocking(team, next, segment_of(next), &value, sizeof value, 0);
  barrier();
  REQUIRE(*segment_of(rank) == base + (int)((rank + size - 1) % size));
  barrier();
}

static inline void introduce(void) {
  char host[256];
  REQUIRE(gethostname(host, sizeof host) == 0);
  printf("rank %u of %u on %s\n", rank, size, host);
}
