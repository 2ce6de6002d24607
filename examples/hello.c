/* The least that a job does: start, say who is here, and end together. */
#include <stdio.h>

#include <gasnetex.h>

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t world;
  if (gex_Client_Init(&client, &endpoint, &world, "HELLO", &argc, &argv, 0) != GASNET_OK) return 1;
  printf("Hello from rank %u of %u, on %s\n", gex_TM_QueryRank(world), gex_TM_QuerySize(world), gasnett_gethostname());

  /* One rank's exit ends the whole job, so all meet first. */
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  gasnet_exit(0);
}
