/* A plain load after a get of a flag sees what was put before the flag. Without a barrier in the inline get, gcc -O3
 * lifts the load out of the loop. */
#include <gasnetex.h>
#include <gasnet_coll.h>
#include <stdio.h>
#include <unistd.h>

static gex_TM_t world;

static __attribute__((noinline)) uint64_t read_when_flagged(uint64_t *data, uint64_t *flag) {
  uint64_t flagged, value;
  do {
    gex_RMA_GetBlocking(world, &flagged, 0, flag, sizeof flagged, 0);
    value = *data;
  } while (!flagged);
  return value;
}

int main(int count, char **words) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  void *base;
  gex_Client_Init(&client, &endpoint, &world, "GET_ORDER", &count, &words, 0);
  gex_Segment_Attach(&segment, world, GASNET_PAGESIZE);
  gex_Segment_QueryBound(world, 0, &base, NULL, NULL);
  uint64_t *data = base, *flag = data + 1;
  if (gex_TM_QueryRank(world) == 0) {
    printf("data = %d\n", (int)read_when_flagged(data, flag));
  } else {
    /* Lets rank 0 enter its loop. A right library passes without the pause too. */
    usleep(200000);
    gex_RMA_PutBlockingVal(world, 0, data, 7, sizeof *data, 0);
    gex_RMA_PutBlockingVal(world, 0, flag, 1, sizeof *flag, 0);
  }
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  gasnet_exit(0);
}
