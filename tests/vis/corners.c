/* Corners of non-contiguous transfers and atomics. The argument names one; rank 0 aims it at rank 1. */
#include <gasnetex.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

#define CHECK(condition) ((condition) ? (void)0 : gasnett_fatalerror("line %d: %s", __LINE__, #condition))
#define WHEN(name) if (!strcmp(argv[1], #name))

enum { SEGMENT = 1 << 20, CELLS = SEGMENT / 16, LANDED = 200 };
static const ptrdiff_t dense[] = {8}, sparse[] = {16};
static const size_t all_cells[] = {CELLS}, no_cells[] = {0};
static uint64_t cells[CELLS];
static volatile int announcements;

static void on_landed(gex_Token_t token, void *note, size_t bytes) {
  (void)token;
  CHECK(bytes == 3 && !strcmp(note, "ok"));
  announcements++;
}

static gex_AD_t adder(gex_TM_t team) {
  gex_AD_t domain;
  gex_AD_Create(&domain, team, GEX_DT_U64, GEX_OP_FADD, 0);
  return domain;
}

/* Each put of a flood either happens in full or leaves no trace. */
static void flood_immediately(gex_TM_t world, char *remote) {
  enum { PUTS = 4, CELLS_EACH = CELLS / PUTS };
  const size_t count[] = {CELLS_EACH};
  uint64_t expected[PUTS] = {0};
  static uint64_t sources[200];
  const ptrdiff_t repeat[] = {0};
  for (uint64_t round = 0; round < 200 / PUTS; round++) {
    for (int put = 0; put < PUTS; put++) {
      uint64_t *source = &sources[round * PUTS + put];
      *source = round + 1;
      if (!gex_VIS_StridedPutNBI(world, 1, remote + put * CELLS_EACH * 16, sparse, source, repeat, 8, count, 1,
                                 GEX_FLAG_IMMEDIATE))
        expected[put] = *source;
    }
    gex_NBI_Wait(GEX_EC_PUT, 0);
    gex_VIS_StridedGetBlocking(world, cells, dense, 1, remote, sparse, 8, all_cells, 1, 0);
    for (size_t cell = 0; cell < CELLS; cell++) CHECK(cells[cell] == expected[cell / CELLS_EACH]);
  }
}

int main(int argc, char **argv) {
  gex_AM_Entry_t landed = {LANDED, (gex_AM_Fn_t)on_landed, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REPLY, 0, NULL, NULL};
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t world;
  gex_Segment_t segment;
  char *remote;
  CHECK(!gex_Client_Init(&client, &endpoint, &world, "CORNERS", &argc, &argv, 0));
  CHECK(!gex_EP_RegisterHandlers(endpoint, &landed, 1) && !gex_Segment_Attach(&segment, world, SEGMENT));
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, 1, (void **)&remote, NULL, NULL, 0));
  gex_AD_t domain = adder(world);

  if (gex_TM_QueryRank(world) == 0) {
    WHEN(immediate) flood_immediately(world, remote);
    WHEN(empty_puts) {
      gex_VIS_StridedPutBlocking(GEX_TM_INVALID, 99, NULL, sparse, NULL, dense, 8, no_cells, 1, 0);
      gex_VIS_SetPeerCompletionHandler(LANDED, "ok", 3, 0);
      gex_VIS_StridedPutBlocking(world, 1, NULL, sparse, NULL, dense, 8, no_cells, 1, 0);
    }
    WHEN(long_note) gex_VIS_SetPeerCompletionHandler(LANDED, cells, 128, 0);
    WHEN(announced_get) {
      gex_VIS_SetPeerCompletionHandler(LANDED, NULL, 0, 0);
      gex_VIS_StridedGetBlocking(world, cells, dense, 1, remote, sparse, 8, all_cells, 1, 0);
    }
    WHEN(null_list) gex_VIS_IndexedGetBlocking(world, 5, NULL, 8, 1, 5, NULL, 8, 0);
    WHEN(huge_stride) {
      const ptrdiff_t huge[] = {PTRDIFF_MAX};
      gex_VIS_StridedPutBlocking(world, 1, remote, huge, cells, dense, 8, all_cells, 1, 0);
    }
    WHEN(absent_rank) gex_VIS_StridedPutBlocking(world, 2, remote, sparse, cells, dense, 8, all_cells, 1, 0);
    WHEN(null_result) gex_AD_OpNBI_U64(domain, NULL, 1, remote, GEX_OP_FADD, 1, 0, 0);
    WHEN(past_the_segment) gex_AD_OpNBI_U64(domain, cells, 1, remote + SEGMENT, GEX_OP_FADD, 1, 0, 0);
    WHEN(no_domain) gex_AD_OpNBI_U64(GEX_AD_INVALID, cells, 1, remote, GEX_OP_FADD, 1, 0, 0);
    WHEN(pair_domain) adder(gex_TM_Pair(endpoint, 0));
  } else {
    WHEN(empty_puts) GASNET_BLOCKUNTIL(announcements == 1);
  }
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  return 0;
}
