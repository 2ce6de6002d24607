/* What init creates, and the queries about the job. */
#include "harness.h"

CASE(init, objects_know_each_other) {
  CHECK_EQUAL(gex_System_QueryJobRank(), me);
  CHECK_EQUAL(gex_System_QueryJobSize(), ranks);
  CHECK(gex_TM_QueryClient(world) == client && gex_EP_QueryClient(endpoint) == client);
  CHECK(gex_TM_QueryEP(world) == endpoint && gex_EP_QuerySegment(endpoint) == segment);
  CHECK_EQUAL(gex_EP_QueryIndex(endpoint), 0);
  CHECK(ranks <= GASNET_MAXNODES);
  if (!started_as_gasnet1) {
    CHECK(!strcmp(gex_Client_QueryName(client), "conformance"));
    CHECK_EQUAL(gex_Client_QueryFlags(client), GEX_FLAG_USES_GASNET1 | (deferred_threads ? GEX_FLAG_DEFER_THREADS : 0));
  }
#if GASNET_SEQ
  CHECK_EQUAL(gex_System_QueryMaxThreads(), 1);
#else
  CHECK(gex_System_QueryMaxThreads() > 2000);
#endif
}

#define CHECK_CLIENT_DATA(kind, object)                 \
  CHECK(gex_##kind##_QueryCData(object) == NULL);       \
  gex_##kind##_SetCData(object, &object);               \
  CHECK(gex_##kind##_QueryCData(object) == (void *)&object)

CASE(init, client_data) {
  CHECK_CLIENT_DATA(Client, client);
  CHECK_CLIENT_DATA(EP, endpoint);
  CHECK_CLIENT_DATA(TM, world);
  if (segment != GEX_SEGMENT_INVALID) {
    CHECK_CLIENT_DATA(Segment, segment);
  }
}

static void check_group(gex_RankInfo_t *members, gex_Rank_t count, gex_Rank_t my_index, gex_Rank_t number,
                        gex_Rank_t groups) {
  char *numbers[MOST_RANKS];
  share_address((void *)(uintptr_t)number, numbers);
  CHECK_EQUAL(members[my_index].gex_jobrank, me);
  gex_Rank_t found = 0, highest = 0;
  for (gex_Rank_t rank = 0; rank < ranks; rank++) {
    highest = MAX(highest, (uintptr_t)numbers[rank]);
    if (numbers[rank] == numbers[me]) CHECK_EQUAL(members[found++].gex_jobrank, rank);
  }
  CHECK_EQUAL(found, count);
  CHECK_EQUAL(highest + 1, groups);
}

CASE(init, neighborhoods_and_hosts_agree) {
  gex_RankInfo_t *members;
  gex_Rank_t count, index, neighborhoods, my_neighborhood, hosts, my_host;
  gex_System_QueryMyPosition(&neighborhoods, &my_neighborhood, &hosts, &my_host);
  gex_System_QueryHostInfo(&members, &count, &index);
  check_group(members, count, index, my_host, hosts);
  const gex_Rank_t on_host = count;
  gex_System_QueryNbrhdInfo(&members, &count, &index);
  check_group(members, count, index, my_neighborhood, neighborhoods);
  const int64_t cap = gasnett_getenv_int_withdefault("GASNET_SUPERNODE_MAXSIZE", 0, 0);
  CHECK(cap ? count <= cap : count == on_host);
  gex_System_QueryMyPosition(NULL, NULL, NULL, NULL);
  gex_System_QueryNbrhdInfo(NULL, NULL, NULL);
}

#if GASNET_SEGMENT_EVERYTHING
CASE(init, all_memory_is_the_segment) {
  CHECK(segment == GEX_SEGMENT_INVALID);
  CHECK(gasnet_getMaxLocalSegmentSize() == (uintptr_t)-1);
}
#else
CASE(init, segments_are_known_and_neighbors_are_mapped) {
  CHECK(gex_Segment_QueryClient(segment) == client);
  CHECK_EQUAL(gex_Segment_QuerySize(segment), SEGMENT_BYTES);
  CHECK_EQUAL((uintptr_t)base[me] % GASNET_PAGESIZE, 0);
  CHECK(hooked_segment.gex_addr == base[me] && hooked_segment.gex_len == SEGMENT_BYTES);
  CHECK(gasnet_getMaxGlobalSegmentSize() >= SEGMENT_BYTES);
  CHECK(gasnet_getMaxLocalSegmentSize() >= gasnet_getMaxGlobalSegmentSize());
  fill(base[me], 100, me);
  barrier();

  gex_RankInfo_t *neighbors;
  gex_Rank_t count, seen = 0;
  gex_System_QueryNbrhdInfo(&neighbors, &count, NULL);
  for (gex_Rank_t rank = 0; rank < ranks; rank++) {
    void *address, *mapped;
    uintptr_t bytes;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, rank, &address, &mapped, &bytes, 0));
    CHECK(address == base[rank] && bytes == SEGMENT_BYTES);
    CHECK(!gex_Segment_QueryBound(world, rank, &address, NULL, NULL) && address == base[rank]);
    if (seen < count && neighbors[seen].gex_jobrank == rank) {
      CHECK(mapped);
      CHECK_BYTES(mapped, 100, rank);
      seen++;
    } else {
      CHECK(!mapped);
    }
  }
}
#endif

CASE(init, errors_have_names) {
  CHECK(!strcmp(gasnet_ErrorName(GASNET_OK), "GASNET_OK"));
  CHECK(!strcmp(gasnet_ErrorName(GASNET_ERR_BAD_ARG), "GASNET_ERR_BAD_ARG"));
  CHECK(strcmp(gasnet_ErrorDesc(GASNET_ERR_BAD_ARG), gasnet_ErrorDesc(GASNET_ERR_RESOURCE)));
  gex_System_SetVerboseErrors(0);
  CHECK(!gex_System_GetVerboseErrors());
  gex_System_SetVerboseErrors(1);
  CHECK(gex_System_GetVerboseErrors());
}

CASE(init, the_environment_arrives) {
  CHECK(gasnet_getenv("PATH"));
  CHECK(!gasnet_getenv("CONFORMANCE_NEVER_SET"));
}
