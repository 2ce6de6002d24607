/* Known traffic round a ring. With an argument, rank 1 then dies by that signal. */
#include <gasnetex.h>
#include <gasnet_coll.h>
#include <gasnet_tools.h>

static int pings;

static void ping(gex_Token_t token, void *data, size_t bytes) {
  (void)token, (void)data, (void)bytes;
  pings++;
}

int main(int argc, char **argv) {
  static char buffer[GASNET_PAGESIZE];
  gex_AM_Entry_t handler = {200, ping, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST, 0, NULL, "ping"};
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t world;
  gex_Segment_t segment;
  void *remote;
  gex_Client_Init(&client, &endpoint, &world, "traced", &argc, &argv, 0);
  gex_EP_RegisterHandlers(endpoint, &handler, 1);
  gex_Segment_Attach(&segment, world, sizeof buffer);
  const gex_Rank_t me = gex_TM_QueryRank(world), next = (me + 1) % gex_TM_QuerySize(world);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, &remote, NULL, NULL, 0));

  GASNETT_TRACE_SETSOURCELINE("user.upc", 7);
  GASNETT_TRACE_FREEZESOURCELINE();
  GASNETT_TRACE_SETSOURCELINE("runtime.c", 99);
  for (int i = 0; i < 10; i++) gex_RMA_PutBlocking(world, next, remote, buffer, 100 * (me + 1), 0);
  GASNETT_TRACE_UNFREEZESOURCELINE();
  gex_RMA_PutNBI(world, me, gex_Segment_QueryAddr(segment), buffer, 1, GEX_EVENT_NOW, 0);
  GASNETT_STATS_DUMP(1);
  gex_Event_Wait(gex_RMA_GetNB(world, buffer, next, remote, 64, 0));
  gex_AM_RequestMedium0(world, next, 200, buffer, 24, GEX_EVENT_NOW, 0);
  GASNET_BLOCKUNTIL(pings == 1);

  GASNETT_TRACE_PRINTF("step\t%d\n", 1);
  const char *mask = GASNETT_TRACE_GETMASK();
  GASNETT_TRACE_SETMASK("");
  GASNETT_TRACE_PRINTF("masked");
  GASNETT_TRACE_PRINTF_FORCE("forced while %s", GASNETT_TRACE_ENABLED ? "on" : "off");
  GASNETT_TRACE_SETMASK(mask);
  GASNETT_STATS_PRINTF("counted");
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  if (argc > 1 && me == 1) raise(atoi(argv[1]));
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  gasnet_exit(0);
}
