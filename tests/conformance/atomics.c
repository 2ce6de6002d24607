/* Remote atomics, compared with a plain model. */
#include "operations.h"

static const gex_OP_t operations[] = {GEX_OP_SET, GEX_OP_ADD, GEX_OP_SUB, GEX_OP_MULT, GEX_OP_MIN, GEX_OP_MAX,
                                      GEX_OP_INC, GEX_OP_DEC, GEX_OP_AND, GEX_OP_OR,   GEX_OP_XOR, GEX_OP_CAS};

static gex_OP_t with_fetching_twins(gex_OP_t wanted) {
  gex_OP_t all = GEX_OP_GET;
  for (size_t i = 0; i < COUNT(operations); i++) {
    if (operations[i] & wanted) all |= operations[i] | GEX_OP_TO_FETCHING(operations[i]);
  }
  return all;
}

static void destroy_domain(gex_AD_t domain) {
  barrier();
  gex_AD_Destroy(domain);
}

/* Three words, of which only the middle one may change. Each operation runs plain and fetching, NB and NBI. */
#define DEFINE_CHECK(name, type, wrapping, is_integer)                                                              \
  static void check_##name(gex_OP_t wanted) {                                                                       \
    gex_AD_t domain;                                                                                                \
    if (!is_integer) wanted &= ~BITWISE;                                                                            \
    type *const mine = (type *)base[me], *const target = (type *)base[next] + 1, model = 1, fetched;                \
    mine[0] = mine[1] = mine[2] = 1;                                                                                \
    gex_AD_Create(&domain, world, GEX_DT_##name, with_fetching_twins(wanted), 0);                                   \
    barrier();                                                                                                      \
    for (uint64_t turn = 0; turn < 4 * COUNT(operations); turn++) {                                                 \
      const gex_OP_t plain = operations[turn / 4], operation = turn % 2 ? GEX_OP_TO_FETCHING(plain) : plain;        \
      if (!(plain & wanted)) continue;                                                                              \
      const type first = plain == GEX_OP_CAS && turn % 3 ? model : operand_##name(turn), second = (type)turn;       \
      if (turn & 2) CHECK_OK(gex_AD_OpNBI_##name(domain, &fetched, next, target, operation, first, second, 0));     \
      else gex_Event_Wait(gex_AD_OpNB_##name(domain, &fetched, next, target, operation, first, second, 0));         \
      gex_NBI_Wait(operation == GEX_OP_SET ? GEX_EC_PUT : GEX_EC_RMW, 0);                                           \
      if (turn % 2) CHECK(fetched == model);                                                                        \
      model = apply_##name(plain, model, first, second);                                                            \
      gex_AD_OpNBI_##name(domain, &fetched, next, target, GEX_OP_GET, 0, 0, 0);                                     \
      gex_NBI_Wait(GEX_EC_GET, 0);                                                                                  \
      CHECK(fetched == model);                                                                                      \
    }                                                                                                               \
    destroy_domain(domain);                                                                                         \
    CHECK(mine[0] == 1 && mine[1] == model && mine[2] == 1);                                                        \
  }
EVERY_TYPE(DEFINE_CHECK)

#define CHECK_ALL_OPERATIONS(name, ...) check_##name(~(gex_OP_t)0);
CASE(atomics, every_type_and_operation) { EVERY_TYPE(CHECK_ALL_OPERATIONS) }

CASE(atomics, domains_that_an_adapter_can_serve) {
  check_U64(GEX_OP_ADD | GEX_OP_CAS);
  check_I64(GEX_OP_ADD | GEX_OP_SUB | GEX_OP_INC | GEX_OP_DEC | GEX_OP_SET);
}

/* Every rank, the owner too, takes tickets from one counter. */
static void take_tickets(gex_OP_t domain_operations) {
  enum { EACH = 200 };
  uint64_t tickets[EACH], taken[MOST_RANKS * EACH / 64 + 1] = {0};
  gex_AD_t domain;
  *(uint64_t *)base[me] = 0;
  gex_AD_Create(&domain, world, GEX_DT_U64, domain_operations, 0);
  barrier();
  for (int i = 0; i < EACH; i++) {
    gex_AD_OpNBI_U64(domain, tickets + i, 0, base[0], GEX_OP_FADD, 1, 0, me ? 0 : GEX_FLAG_AD_MY_RANK);
  }
  gex_NBI_Wait(GEX_EC_RMW, 0);
  for (int i = 0; i < EACH; i++) {
    CHECK(tickets[i] < EACH * ranks);
    taken[tickets[i] / 64] |= (uint64_t)1 << tickets[i] % 64;
  }
  gex_Event_Wait(gex_Coll_ReduceToAllNB(world, taken, taken, GEX_DT_U64, 8, COUNT(taken), GEX_OP_OR, NULL, NULL, 0));
  for (size_t ticket = 0; ticket < EACH * ranks; ticket++) CHECK(taken[ticket / 64] >> ticket % 64 & 1);
  destroy_domain(domain);
}

CASE(atomics, no_update_is_lost) {
  take_tickets(GEX_OP_FADD);
  take_tickets(GEX_OP_FADD | GEX_OP_FMULT);
}

CASE(atomics, a_lock_guards_plain_transfers) {
  enum { ROUNDS = 8 };
  const gex_Rank_t home = ranks - 1;
  char *const lock = base[home], *const total = lock + 64;
  gex_AD_t domain;
  memset(base[me], 0, 72);
  gex_AD_Create(&domain, world, GEX_DT_U32, GEX_OP_FCAS | GEX_OP_SET, GEX_FLAG_AD_FAVOR_REMOTE);
  barrier();
  for (int round = 0; round < ROUNDS; round++) {
    for (uint32_t holder = 1; holder;) {
      gasnet_AMPoll();
      gasnett_sched_yield();
      gex_Event_Wait(gex_AD_OpNB_U32(domain, &holder, home, lock, GEX_OP_FCAS, 0, me + 1, GEX_FLAG_AD_ACQ));
    }
    gex_RMA_PutBlockingVal(world, home, total, gex_RMA_GetBlockingVal(world, home, total, 8, 0) + 1, 8, 0);
    gex_Event_Wait(gex_AD_OpNB_U32(domain, NULL, home, lock, GEX_OP_SET, 0, 0, GEX_FLAG_AD_REL));
  }
  destroy_domain(domain);
  if (me == home) CHECK_EQUAL(*(uint64_t *)total, ROUNDS * ranks);
}

CASE(atomics, domains_follow_their_team) {
  gex_TM_t reversed = split(world, 0, -(int)me);
  gex_AD_t domain;
  *(double *)base[me] = 0;
  gex_AD_Create(&domain, reversed, GEX_DT_DBL, GEX_OP_ADD, GEX_FLAG_AD_FAVOR_MY_NBRHD);
  CHECK(gex_AD_QueryTM(domain) == reversed && gex_AD_QueryDT(domain) == GEX_DT_DBL);
  CHECK(gex_AD_QueryOps(domain) == GEX_OP_ADD && gex_AD_QueryFlags(domain) == GEX_FLAG_AD_FAVOR_MY_NBRHD);
  CHECK(!gex_AD_QueryCData(domain));
  gex_AD_SetCData(domain, &domain);
  CHECK(gex_AD_QueryCData(domain) == &domain);
  barrier();
  gex_AD_OpNBI_DBL(domain, NULL, ranks - 1 - next, base[next], GEX_OP_ADD, me, 0, 0);
  gex_AD_OpNBI_DBL(domain, NULL, next, base[next], GEX_OP_ADD, 0.5, 0, GEX_FLAG_RANK_IS_JOBRANK);
  gex_NBI_Wait(GEX_EC_RMW, 0);
  destroy_domain(domain);
  CHECK(*(double *)base[me] == previous + 0.5);
  destroy_team(reversed);
}
