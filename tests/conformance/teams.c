/* Splitting, creating and destroying teams, compared with a plain model. */
#include "harness.h"

/* `members` gives the job rank of each team rank. Also sends through the team's own numbering. */
static void check_team(gex_TM_t team, const gex_Rank_t members[], gex_Rank_t size) {
  CHECK_EQUAL(gex_TM_QuerySize(team), size);
  const gex_Rank_t position = gex_TM_QueryRank(team);
  CHECK_EQUAL(members[position], me);
  CHECK(gex_TM_QueryEP(team) == endpoint && gex_TM_QueryClient(team) == client && !gex_TM_QueryCData(team));
  for (gex_Rank_t job_rank = 0; job_rank < ranks; job_rank++) {
    gex_Rank_t expected = GEX_RANK_INVALID;
    for (gex_Rank_t rank = 0; rank < size; rank++) expected = members[rank] == job_rank ? rank : expected;
    CHECK_EQUAL(gex_TM_TranslateJobrankToRank(team, job_rank), expected);
  }
  uint64_t mine = (uint64_t)1 << me, expected = 0, found;
  for (gex_Rank_t rank = 0; rank < size; rank++) {
    const gex_EP_Location_t location = gex_TM_TranslateRankToEP(team, rank, 0);
    CHECK(location.gex_rank == members[rank] && location.gex_ep_index == 0);
    CHECK_EQUAL(gex_TM_TranslateRankToJobrank(team, rank), members[rank]);
    expected |= (uint64_t)1 << members[rank];
  }
  gex_Event_Wait(gex_Coll_ReduceToAllNB(team, &found, &mine, GEX_DT_U64, 8, 1, GEX_OP_OR, NULL, NULL, 0));
  CHECK_EQUAL(found, expected);

  const gex_Rank_t after = (position + 1) % size;
  gex_RMA_PutBlockingVal(team, after, base[members[after]], me, 8, 0);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  CHECK_EQUAL(*(uint64_t *)base[me], members[(position + size - 1) % size]);
}

/* Splits at random, then splits the result. Every member draws the same numbers. */
static void split_at_random(gex_TM_t parent, const gex_Rank_t members[], gex_Rank_t size, uint64_t seed, int depth) {
  enum { ABSENT = 0, KEYS = 4 };
  int color[MOST_RANKS], key[MOST_RANKS];
  const size_t colors = 1 + draw(&seed, 3);
  for (gex_Rank_t rank = 0; rank < size; rank++) {
    color[rank] = draw(&seed, 8) ? 1 + 1000 * (int)draw(&seed, colors) : ABSENT;
    key[rank] = (int)draw(&seed, KEYS) - 2;
  }
  const gex_Rank_t position = gex_TM_QueryRank(parent);
  gex_TM_t team = GEX_TM_INVALID;
  gex_TM_Split(color[position] == ABSENT ? NULL : &team, parent, color[position], key[position], NULL, 0,
               GEX_FLAG_TM_NO_SCRATCH);
  if (color[position] == ABSENT) return;

  gex_Rank_t model[MOST_RANKS], count = 0;
  for (int wanted = -2; wanted < KEYS - 2; wanted++) {
    for (gex_Rank_t rank = 0; rank < size; rank++) {
      if (color[rank] == color[position] && key[rank] == wanted) model[count++] = members[rank];
    }
  }
  check_team(team, model, count);
  if (depth) split_at_random(team, model, count, seed, depth - 1);
  destroy_team(team);
}

CASE(teams, splits_follow_the_model) {
  gex_Rank_t everyone[MOST_RANKS];
  for (gex_Rank_t rank = 0; rank < ranks; rank++) everyone[rank] = rank;
  for (uint64_t seed = 0; seed < 12; seed++) {
    split_at_random(world, everyone, ranks, 1000 * seed, 2);
    barrier();
  }
}

CASE(teams, scratch_space_is_handed_back) {
  gex_TM_t team = GEX_TM_INVALID;
  const size_t bytes = gex_TM_Split(&team, world, me % 2, 0, NULL, 0, GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED);
  CHECK(bytes > 0 && bytes <= HALF && team == GEX_TM_INVALID);
  CHECK_EQUAL(gex_TM_Split(NULL, world, 0, 0, NULL, 0, GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED), 0);
  gex_TM_Split(&team, world, me % 2, 0, base[me] + HALF, bytes, 0);
  CHECK_EQUAL(gex_TM_QueryRank(team), me / 2);
  gex_Memvec_t scratch;
  CHECK(gex_TM_Destroy(team, &scratch, 0));
  CHECK(scratch.gex_addr == base[me] + HALF && scratch.gex_len == bytes);
}

/* The odd and the even ranks, each in falling order, from a parent that is itself reversed. */
CASE(teams, creation_from_a_list) {
  static const gex_Flags_t scratch[] = {GEX_FLAG_TM_NO_SCRATCH, GEX_FLAG_TM_LOCAL_SCRATCH, GEX_FLAG_TM_GLOBAL_SCRATCH};
  gex_TM_t parent = split(world, 0, -(int)me);
  for (int round = 0; round < 6; round++) {
    const int by_job_rank = round % 2, sits_out = round == 5 && me % 2;
    gex_EP_Location_t list[MOST_RANKS];
    gex_Addr_t addresses[MOST_RANKS];
    gex_Rank_t model[MOST_RANKS], size = 0;
    for (gex_Rank_t rank = ranks; rank--;) {
      if (rank % 2 != me % 2) continue;
      list[size] = (gex_EP_Location_t){by_job_rank ? rank : ranks - 1 - rank, 0};
      addresses[size] = base[scratch[round / 2] == GEX_FLAG_TM_GLOBAL_SCRATCH ? rank : me] + HALF;
      model[size++] = rank;
    }
    gex_TM_t team = GEX_TM_INVALID;
    const gex_Flags_t flags = scratch[round / 2] | (by_job_rank ? GEX_FLAG_RANK_IS_JOBRANK : 0);
    gex_TM_Create(&team, !sits_out, parent, list, sits_out ? 0 : size, addresses, HALF, flags);
    if (!sits_out) check_team(team, model, size);
    barrier();
    gex_Memvec_t returned;
    if (!sits_out) CHECK_EQUAL(!!gex_TM_Destroy(team, &returned, GEX_FLAG_GLOBALLY_QUIESCED), round >= 2);
  }
  destroy_team(parent);
}

CASE(teams, many_at_once) {
  gex_TM_t teams[40];
  gex_Event_t events[COUNT(teams)];
  int32_t sums[COUNT(teams)];
  for (size_t i = 0; i < COUNT(teams); i++) teams[i] = split(world, 0, (me + i) % ranks);
  for (size_t i = 0; i < COUNT(teams); i++) {
    sums[i] = i;
    events[i] = gex_Coll_ReduceToAllNB(teams[i], sums + i, sums + i, GEX_DT_I32, 4, 1, GEX_OP_ADD, NULL, NULL, 0);
  }
  gex_Event_WaitAll(events, COUNT(events), 0);
  for (size_t i = 0; i < COUNT(teams); i++) {
    CHECK_EQUAL(sums[i], i * ranks);
    destroy_team(teams[i]);
  }
}

CASE(teams, pairs_are_values) {
  CHECK(gex_TM_Pair(endpoint, 0) == gex_TM_Pair(endpoint, 0) && gex_TM_Pair(endpoint, 0) != gex_TM_Pair(endpoint, 1));
  CHECK(gex_TM_Pair(endpoint, 0) != world && gex_TM_Pair(endpoint, 0) != GEX_TM_INVALID);
  gex_RMA_PutBlockingVal(gex_TM_Pair(endpoint, 0), next, base[next], me + 7, 8, 0);
  barrier();
  CHECK_EQUAL(*(uint64_t *)base[me], previous + 7);
}
