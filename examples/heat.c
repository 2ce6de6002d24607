/* Spreads heat from one cell around a ring, of which each rank holds an arc.
 *
 * Before each step a rank puts its two end cells into the borders of the ranks on either side. Steps use two rows in
 * turn, so that a put never lands in a row that its target is still reading. */
#include <stdio.h>
#include <string.h>

#include <gasnetex.h>
#include <gasnet_coll.h>

enum { CELLS = 200, STEPS = 100 };

/* A border, this rank's cells, and a border. */
typedef double Row[1 + CELLS + 1];

static gex_TM_t world;

static void barrier(void) { gex_Event_Wait(gex_Coll_BarrierNB(world, 0)); }

/* An address in that rank, for GASNet calls only. */
static Row *rows_of(gex_Rank_t rank) {
  void *address;
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, rank, &address, NULL, NULL, 0));
  return address;
}

static double over_all_ranks(gex_OP_t operation, double mine) {
  double all;
  gex_Event_Wait(gex_Coll_ReduceToAllNB(world, &all, &mine, GEX_DT_DBL, sizeof mine, 1, operation, NULL, NULL, 0));
  return all;
}

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  const size_t pages = (2 * sizeof(Row) + GASNET_PAGESIZE - 1) / GASNET_PAGESIZE;
  if (gex_Client_Init(&client, &endpoint, &world, "HEAT", &argc, &argv, 0) != GASNET_OK) return 1;
  if (gex_Segment_Attach(&segment, world, pages * GASNET_PAGESIZE) != GASNET_OK) gasnet_exit(1);

  const gex_Rank_t me = gex_TM_QueryRank(world), ranks = gex_TM_QuerySize(world);
  const gex_Rank_t left = (me + ranks - 1) % ranks, right = (me + 1) % ranks;
  Row *rows = gex_Segment_QueryAddr(segment), *left_rows = rows_of(left), *right_rows = rows_of(right);
  memset(rows, 0, 2 * sizeof(Row));
  if (me == 0) rows[0][1] = 1000;
  barrier();

  for (int step = 0; step < STEPS; step++) {
    const int turn = step % 2;
    double *now = rows[turn], *next = rows[!turn];
    gex_RMA_PutNBI(world, left, &left_rows[turn][CELLS + 1], &now[1], sizeof *now, GEX_EVENT_DEFER, 0);
    gex_RMA_PutNBI(world, right, &right_rows[turn][0], &now[CELLS], sizeof *now, GEX_EVENT_DEFER, 0);
    /* A barrier does not complete puts: it only tells the others that this rank has. */
    gex_NBI_Wait(GEX_EC_PUT, 0);
    barrier();
    for (int cell = 1; cell <= CELLS; cell++) next[cell] = (now[cell - 1] + 2 * now[cell] + now[cell + 1]) / 4;
  }

  double total = 0, peak = 0;
  for (int cell = 1; cell <= CELLS; cell++) {
    const double heat = rows[STEPS % 2][cell];
    total += heat;
    if (heat > peak) peak = heat;
  }
  total = over_all_ranks(GEX_OP_ADD, total);
  peak = over_all_ranks(GEX_OP_MAX, peak);
  if (me == 0) printf("After %d steps the total is %.3f and the peak %.3f\n", STEPS, total, peak);
  barrier();
  gasnet_exit(0);
}
