/* Bad input. Rank 0 makes one wrong call, which must end the job with a message. The driver checks the words. */
#include "harness.h"

#define MISUSE(name, call) \
  NAMED_CASE(misuse, name) { if (me == 0) (void)(call); }

static uint64_t words[2];

HANDLER(ignore_short, SHORT_REQUEST, 0, UNUSED gex_Token_t token) {}

HANDLER(ignore_payload, MEDIUM_REQUEST, 0, UNUSED gex_Token_t token, UNUSED void *data,
        UNUSED size_t bytes) {}

/* Gives a message time to arrive, where the fault shows on its receiver. */
static void linger(UNUSED int status) {
  for (int i = 0; i < 100; i++) gasnet_AMPoll(), sleep_ms(1);
}

static size_t one_over_the_limit(void) {
  const size_t limit = gex_AM_MaxRequestMedium(world, next, GEX_EVENT_NOW, 0, 0);
  printf("limit %zu\n", limit);
  fflush(stdout);
  return limit + 1;
}

MISUSE(unregistered_handler, linger(gex_AM_RequestShort0(world, next, 250, 0)))
MISUSE(oversize_medium, gex_AM_RequestMedium0(world, next, ignore_payload, base[me], one_over_the_limit(), GEX_EVENT_NOW, 0))
MISUSE(oversize_prepare, gex_AM_PrepareRequestMedium(world, next, NULL, 3000000, 3000000, NULL, 0, 0))
MISUSE(oversize_commit, (gex_AM_CommitRequestMedium0(gex_AM_PrepareRequestMedium(world, next, NULL, 100, 100, NULL, 0, 0), ignore_payload, 101), 0))
MISUSE(null_array, gex_Event_TestAll(NULL, 3, 0))
MISUSE(message_rank, gex_AM_RequestShort0(world, 77, ignore_short, 0))
MISUSE(put_rank, gex_RMA_PutBlocking(world, 77, base[next], words, 8, 0))
MISUSE(get_rank, gex_RMA_GetNBI(world, words, 77, base[next], 8, 0))
MISUSE(value_width, gex_RMA_PutBlockingVal(world, next, base[next], 0, 9, 0))
MISUSE(wait_for_no_op, (gex_Event_Wait(GEX_EVENT_NO_OP), 0))
MISUSE(translate_rank, gex_TM_TranslateRankToJobrank(world, 77))
MISUSE(invalid_team, gex_Coll_BarrierNB(GEX_TM_INVALID, 0))
MISUSE(collective_on_a_pair, gex_Coll_BarrierNB(gex_TM_Pair(endpoint, 0), 0))
MISUSE(destroy_the_first_team, gex_TM_Destroy(world, NULL, 0))
MISUSE(destroy_the_host_kind, (gex_MK_Destroy(GEX_MK_HOST, 0), 0))
MISUSE(broadcast_root, gex_Coll_BroadcastNB(world, 77, words, words, 8, 0))
MISUSE(reduce_operation, gex_Coll_ReduceToAllNB(world, words, words, GEX_DT_DBL, 8, 1, GEX_OP_XOR, NULL, NULL, 0))
MISUSE(reduce_type, gex_Coll_ReduceToAllNB(world, words, words, GEX_DT_I32 | GEX_DT_U32, 4, 1, GEX_OP_ADD, NULL, NULL, 0))
MISUSE(reduce_size, gex_Coll_ReduceToOneNB(world, 0, words, words, GEX_DT_I32, 8, 1, GEX_OP_ADD, NULL, NULL, 0))
MISUSE(reduce_without_a_function, gex_Coll_ReduceToAllNB(world, words, words, GEX_DT_USER, 8, 1, GEX_OP_USER, NULL, NULL, 0))
MISUSE(barrier_wait_without_notify, gasnet_barrier_wait(0, 0))

NAMED_CASE(misuse, vector_totals) {
  const gex_Memvec_t to = {base[next], 13}, from = {words, 11};
  gex_VIS_VectorPutBlocking(world, next, 1, &to, 1, &from, 0);
}

NAMED_CASE(misuse, broadcast_sizes_differ) {
  gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, words, words, me ? 13 : 11, 0));
}

static gex_AD_t domain_of(gex_DT_t type, gex_OP_t operations) {
  gex_AD_t domain;
  gex_AD_Create(&domain, world, type, operations, 0);
  return domain;
}

NAMED_CASE(misuse, domain_operation) { domain_of(GEX_DT_FLT, GEX_OP_AND); }

NAMED_CASE(misuse, atomic_operation) {
  gex_AD_OpNBI_U64(domain_of(GEX_DT_U64, GEX_OP_ADD), NULL, next, base[next], GEX_OP_MULT, 1, 0, 0);
}

NAMED_CASE(misuse, atomic_type) {
  gex_AD_OpNBI_I32(domain_of(GEX_DT_U64, GEX_OP_ADD), NULL, next, base[next], GEX_OP_ADD, 1, 0, 0);
}

NAMED_CASE(misuse, atomic_rank) {
  gex_AD_OpNBI_U64(domain_of(GEX_DT_U64, GEX_OP_ADD), NULL, 77, base[next], GEX_OP_ADD, 1, 0, 0);
}

NAMED_CASE(misuse, atomic_alignment) {
  gex_AD_OpNBI_U64(domain_of(GEX_DT_U64, GEX_OP_ADD), NULL, next, base[next] + 3, GEX_OP_ADD, 1, 0, 0);
}
