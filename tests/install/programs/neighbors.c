/* Each rank says what it is told about its neighbors, and whether a put to the next rank needed the network. */
#include <gasnet.h>
#include <gasnet_coll.h>
#include <stdio.h>
#include <sys/socket.h>

static int has_ip_connection(void) {
  for (int descriptor = 3; descriptor < 256; descriptor++) {
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, (struct sockaddr *)&peer, &length) == 0 && peer.ss_family != AF_UNIX) return 1;
  }
  return 0;
}

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  gex_Rank_t neighbors, on_host, neighborhoods, mine;
  gasnet_nodeinfo_t nodes[2];
  static int word;
  int *place = &word, *places[2], value = 7;
  void *mapped = NULL;
  if (gex_Client_Init(&client, &endpoint, &team, "NEIGHBORS", &argc, &argv, 0) != GASNET_OK) return 1;
  gex_Rank_t rank = gex_TM_QueryRank(team), other = 1 - rank;
#ifndef GASNET_SEGMENT_EVERYTHING
  gex_Segment_t segment;
  if (gex_Segment_Attach(&segment, team, GASNET_PAGESIZE) != GASNET_OK) return 1;
  place = gex_Segment_QueryAddr(segment);
#endif
  for (gex_Rank_t root = 0; root < 2; root++)
    gex_Event_Wait(gex_Coll_BroadcastNB(team, root, &places[root], &place, sizeof place, 0));
  gex_RMA_PutBlocking(team, other, places[other], &value, sizeof value, 0);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));

  gex_System_QueryNbrhdInfo(NULL, &neighbors, NULL);
  gex_System_QueryHostInfo(NULL, &on_host, NULL);
  gex_System_QueryMyPosition(&neighborhoods, &mine, NULL, NULL);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, other, NULL, &mapped, NULL, 0));
  if (gasnet_getNodeInfo(nodes, 2) != GASNET_OK || nodes[rank].supernode != mine || *place != value) return 1;
  if (rank == 1)
    printf("%s: %u of %u on the host, in neighborhood %u of %u, %s, by %s\n", GASNET_CONDUIT_NAME_STR, neighbors, on_host,
           mine, neighborhoods, mapped ? "mapped" : "unmapped", has_ip_connection() ? "network" : "shared memory");
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  return 0;
}
