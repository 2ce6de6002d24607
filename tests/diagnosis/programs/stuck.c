/* Rank 0 never polls, and each other rank waits for it in a way of its own. Every rank signals itself each 50 ms. */
#include <gasnetex.h>
#include <gasnet_coll.h>

static void ignore(gex_Token_t token) { (void)token; }

static void *keep_asking(void *unused) {
  for (;; usleep(50000)) kill(getpid(), SIGUSR1);
  return unused;
}

int main(int argc, char **argv) {
  gex_AM_Entry_t handler = {200, ignore, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0, NULL, NULL};
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t world;
  gex_Segment_t segment;
  pthread_t asker;
  void *remote;
  gex_Client_Init(&client, &endpoint, &world, "stuck", &argc, &argv, 0);
  gex_EP_RegisterHandlers(endpoint, &handler, 1);
  gex_Segment_Attach(&segment, world, GASNET_PAGESIZE);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, 0, &remote, NULL, NULL, 0));
  gasnet_set_waitmode(GASNET_WAIT_BLOCK);
  pthread_create(&asker, NULL, keep_asking, NULL);
  for (uint64_t word;;) {
    switch (gex_TM_QueryRank(world)) {
      case 0: pause(); break;
      case 1: gex_AM_RequestShort0(world, 0, 200, 0); break;
      case 2: gex_RMA_GetBlocking(world, &word, 0, remote, 8, 0); break;
      case 3: gex_Event_Wait(gex_RMA_GetNB(world, &word, 0, remote, 8, 0)); break;
      case 4: gex_RMA_GetNBI(world, &word, 0, remote, 8, 0), gex_NBI_Wait(GEX_EC_GET, 0); break;
      case 5: gex_Event_Wait(gex_Coll_BarrierNB(world, 0)); break;
      case 6: GASNET_BLOCKUNTIL(0); break;
      case 7:
        gex_RMA_GetNBI(world, &word, 0, remote, 8, 0), gex_RMA_GetNBI(world, &word, 0, remote, 8, 0);
        while (gex_NBI_Test(GEX_EC_GET, 0) != GASNET_OK) usleep(1000), gasnet_AMPoll();
        break;
      default:
        for (gex_AM_RequestShort0(world, 0, 200, 0);; usleep(1000)) gasnet_AMPoll();
    }
  }
}
