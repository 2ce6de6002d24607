/* The GASNet-1 interface. */
#include "harness.h"

static counter_t replies;

HANDLER(old_short_reply, SHORT_REPLY, 2, UNUSED gasnet_token_t token, gasnet_handlerarg_t a, gasnet_handlerarg_t b) {
  CHECK(a == -2 && b == 1);
  count_one(&replies);
}

HANDLER(old_short, SHORT_REQUEST, 2, gasnet_token_t token, gasnet_handlerarg_t a, gasnet_handlerarg_t b) {
  gasnet_node_t sender;
  CHECK_OK(gasnet_AMGetMsgSource(token, &sender));
  CHECK_EQUAL(sender, previous);
  CHECK_OK(gasnet_AMReplyShort2(token, old_short_reply, b, a));
}

HANDLER(old_reply, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REPLY, 0, UNUSED gasnet_token_t token, void *data, size_t bytes) {
  CHECK_EQUAL(bytes, 500);
  CHECK_BYTES(data, bytes, me);
  count_one(&replies);
}

HANDLER(old_payload, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQUEST, 1, gasnet_token_t token, void *data, size_t bytes,
        gasnet_handlerarg_t slot) {
  if (slot) CHECK_OK(gasnet_AMReplyLong0(token, old_reply, data, bytes, base[previous] + HALF + slot * bytes));
  else CHECK_OK(gasnet_AMReplyMedium0(token, old_reply, data, bytes));
}

CASE(legacy, queries) {
  gasnet_seginfo_t segments[MOST_RANKS];
  gasnet_nodeinfo_t nodes[MOST_RANKS];
  gex_Rank_t neighborhood, host;
  gex_TM_t team;
  CHECK(gasnet_mynode() == me && gasnet_nodes() == ranks && gasnet_AMMaxArgs() == 16);
  CHECK(gasnet_AMMaxMedium() >= 512 && gasnet_AMMaxLongRequest() >= 512 && gasnet_AMMaxLongReply() >= 512);
  gasnet_QueryGexObjects(NULL, NULL, &team, NULL);
  CHECK(team == world);
  CHECK_OK(gasnet_getNodeInfo(nodes, ranks));
  gex_System_QueryMyPosition(NULL, &neighborhood, NULL, &host);
  CHECK(nodes[me].host == host && nodes[me].supernode == neighborhood);
  CHECK_OK(gasnet_getSegmentInfo(segments, ranks));
#if GASNET_SEGMENT_EVERYTHING
  CHECK(segments[next].addr == NULL && segments[next].size == (uintptr_t)-1);
#else
  CHECK(segments[next].addr == base[next] && segments[next].size == SEGMENT_BYTES);
#endif
}

CASE(legacy, messages) {
  char *data = base[me] + 10000;
  fill(data, 500, me);
  CHECK_OK(gasnet_AMRequestShort2(next, old_short, 1, -2));
  CHECK_OK(gasnet_AMRequestMedium1(next, old_payload, data, 500, 0));
  CHECK_OK(gasnet_AMRequestLong1(next, old_payload, data, 500, base[next], 1));
  CHECK_OK(gasnet_AMRequestLongAsync1(next, old_payload, data, 500, base[next] + 500, 2));
  await_count(&replies, 4);
}

CASE(legacy, transfers) {
  enum { FORMS = 6, BYTES = 9000 };
  static char data[FORMS][BYTES];
  char(*const remote)[BYTES] = (char(*)[BYTES])base[next];
  for (int form = 0; form < FORMS; form++) fill(data[form], BYTES, form + me);
  gasnet_put(next, remote[0], data[0], BYTES);
  gasnet_put_bulk(next, remote[1], data[1], BYTES);
  gasnet_handle_t handles[] = {gasnet_put_nb(next, remote[2], data[2], BYTES), gasnet_put_nb_bulk(next, remote[3], data[3], BYTES)};
  gasnet_put_nbi(next, remote[4], data[4], BYTES);
  gasnet_put_nbi_bulk(next, remote[5], data[5], BYTES);
  /* The forms that are not bulk free their source at once. */
  memset(data[2], 0, BYTES);
  memset(data[4], 0, BYTES);
  gasnet_wait_syncnb_all(handles, 2);
  gasnet_wait_syncnbi_puts();

  memset(data, 0, sizeof data);
  gasnet_get(data[0], next, remote[0], BYTES);
  gasnet_get_bulk(data[1], next, remote[1], BYTES);
  gasnet_wait_syncnb(gasnet_get_nb(data[2], next, remote[2], BYTES));
  handles[0] = gasnet_get_nb_bulk(data[3], next, remote[3], BYTES);
  gasnet_begin_nbi_accessregion();
  gasnet_get_nbi(data[4], next, remote[4], BYTES);
  handles[1] = gasnet_end_nbi_accessregion();
  gasnet_get_nbi_bulk(data[5], next, remote[5], BYTES);
  /* These two poll by themselves. */
  while (gasnet_try_syncnb_all(handles, 2) != GASNET_OK) gasnett_sched_yield();
  while (gasnet_try_syncnbi_gets() != GASNET_OK) gasnett_sched_yield();
  for (int form = 0; form < FORMS; form++) CHECK_BYTES(data[form], BYTES, form + me);
}

CASE(legacy, values_and_memset) {
  char *const remote = base[next];
  gasnet_memset(next, remote, 1, 100000);
  gasnet_wait_syncnb(gasnet_memset_nb(next, remote + 1, 2, 2));
  gasnet_memset_nbi(next, remote + 3, 3, 1);
  gasnet_put_val(next, remote + 4, 0x1104, 1);
  gasnet_wait_syncnb(gasnet_put_nb_val(next, remote + 5, 5, 1));
  gasnet_put_nbi_val(next, remote + 6, 0x0706, 2);
  gasnet_wait_syncnbi_all();
  CHECK_EQUAL(gasnet_get_val(next, remote, 8), 0x0706050403020201);
  gasnet_valget_handle_t first = gasnet_get_nb_val(next, remote, 2), last = gasnet_get_nb_val(next, remote + 99996, 4);
  CHECK_EQUAL(gasnet_wait_syncnb_valget(last), 0x01010101);
  CHECK_EQUAL(gasnet_wait_syncnb_valget(first), 0x0201);
}

/* The layout is "ab" at 0, "cd" at 10 and "ef" at 20. Each is written one way, and read back another. */
#define OLD_VIS(form, call, ...)                                       \
  do {                                                                 \
    if ((form) == 0) call##_bulk(__VA_ARGS__);                         \
    if ((form) == 1) gasnet_wait_syncnb(call##_nb_bulk(__VA_ARGS__));  \
    if ((form) == 2) call##_nbi_bulk(__VA_ARGS__);                     \
    gasnet_wait_syncnbi_all();                                         \
  } while (0)

CASE(legacy, non_contiguous_transfers) {
  for (int turn = 0; turn < 9; turn++) {
    const int form = turn / 3;
    char *const remote = base[next] + 100 * turn, text[7] = "abcdef", found[7] = "";
    text[0] += turn;
    const size_t packed[] = {2}, spread[] = {10}, count[] = {2, 3};
    void *const pairs[] = {remote, remote + 10, remote + 20}, *const from[] = {text}, *const to[] = {found};
    const gasnet_memvec_t pieces[] = {{remote, 2}, {remote + 10, 2}, {remote + 20, 2}}, source = {text, 6}, sink = {found, 6};
    if (turn % 3 == 0) OLD_VIS(form, gasnet_puts, next, remote, spread, text, packed, count, 1);
    if (turn % 3 == 1) OLD_VIS(form, gasnet_puti, next, 3, pairs, 2, 1, from, 6);
    if (turn % 3 == 2) OLD_VIS(form, gasnet_putv, next, 3, pieces, 1, &source);
    if (turn % 3 == 0) OLD_VIS(form, gasnet_geti, 1, to, 6, next, 3, pairs, 2);
    if (turn % 3 == 1) OLD_VIS(form, gasnet_getv, 1, &sink, next, 3, pieces);
    if (turn % 3 == 2) OLD_VIS(form, gasnet_gets, found, packed, next, remote, spread, count, 1);
    CHECK(!strcmp(found, text));
  }
}

CASE(legacy, every_way_to_sync) {
  uint64_t *const remote = (uint64_t *)base[next], found[4] = {0};
  gasnet_put_nbi_val(next, remote, 41, SIZEOF_GASNET_REGISTER_VALUE_T);
  while (gasnet_try_syncnbi_puts() != GASNET_OK) gasnett_sched_yield();
  gasnet_handle_t handle = gasnet_get_nb(found, next, remote, 8);
  while (gasnet_try_syncnb(handle) != GASNET_OK) gasnett_sched_yield();
  gasnet_handle_t handles[] = {GASNET_INVALID_HANDLE, gasnet_get_nb(found + 1, next, remote, 8)};
  while (gasnet_try_syncnb_some(handles, 2) != GASNET_OK) gasnett_sched_yield();
  CHECK(handles[1] == GASNET_INVALID_HANDLE);
  handles[0] = gasnet_get_nb(found + 2, next, remote, 8);
  gasnet_wait_syncnb_some(handles, 2);
  CHECK(handles[0] == GASNET_INVALID_HANDLE);
  gasnet_get_nbi(found + 3, next, remote, 8);
  gasnet_wait_syncnbi_gets();
  CHECK_OK(gasnet_try_syncnbi_all());
  for (size_t i = 0; i < COUNT(found); i++) CHECK_EQUAL(found[i], 41);
}

CASE(legacy, locks) {
  static gasnet_hsl_t ready = GASNET_HSL_INITIALIZER;
  gasnet_hsl_t made;
  gasnet_hsl_init(&made);
  gasnet_hold_interrupts();
  gasnet_hsl_lock(&ready);
  CHECK_OK(gasnet_hsl_trylock(&made));
  gasnet_hsl_unlock(&made);
  gasnet_hsl_unlock(&ready);
  gasnet_resume_interrupts();
  CHECK_OK(gasnet_hsl_trylock(&ready));
  gasnet_hsl_unlock(&ready);
  gasnet_hsl_destroy(&made);
}

/* Piece (from, to) of a collective. */
static uint64_t seed(gex_Rank_t from, gex_Rank_t to) { return from * MOST_RANKS + to; }

static void old_collectives(int flags, size_t bytes, gex_Rank_t root) {
  char *out = filled(ranks * bytes, 0), *in = filled(5 * ranks * bytes, 0);
  char *const one = in, *const share = one + bytes, *const gathered = share + bytes;
  char *const all = gathered + ranks * bytes, *const exchanged = all + ranks * bytes;
  for (gex_Rank_t rank = 0; rank < ranks; rank++) fill(out + rank * bytes, bytes, seed(me, rank));
  barrier();
  gasnet_coll_handle_t handles[] = {gasnet_coll_broadcast_nb(GASNET_TEAM_ALL, one, root, out, bytes, flags), 0, 0};
  gasnet_coll_scatter(GASNET_TEAM_ALL, share, root, out, bytes, flags);
  handles[1] = gasnet_coll_gather_nb(GASNET_TEAM_ALL, root, gathered, out, bytes, flags);
  gasnet_coll_gather_all(GASNET_TEAM_ALL, all, out, bytes, flags);
  handles[2] = gasnet_coll_exchange_nb(GASNET_TEAM_ALL, exchanged, out, bytes, flags);
  for (size_t i = 0; i < COUNT(handles); i++) gasnet_coll_wait_sync(handles[i]);
  if (flags & GASNET_COLL_OUT_NOSYNC) barrier();

  CHECK_BYTES(one, bytes, seed(root, 0));
  CHECK_BYTES(share, bytes, seed(root, me));
  for (gex_Rank_t rank = 0; rank < ranks; rank++) {
    if (me == root) CHECK_BYTES(gathered + rank * bytes, bytes, seed(rank, 0));
    CHECK_BYTES(all + rank * bytes, bytes, seed(rank, 0));
    CHECK_BYTES(exchanged + rank * bytes, bytes, seed(rank, me));
  }
  free(out);
  free(in);
}

CASE(legacy, collectives_in_every_sync_mode) {
  static const int entries[] = {GASNET_COLL_IN_NOSYNC, GASNET_COLL_IN_MYSYNC, GASNET_COLL_IN_ALLSYNC};
  static const int exits[] = {GASNET_COLL_OUT_NOSYNC, GASNET_COLL_OUT_MYSYNC, GASNET_COLL_OUT_ALLSYNC};
  static const size_t sizes[] = {1, 12, 1000, 12, 70001};
  for (size_t i = 0; i < 9; i++) {
    old_collectives(GASNET_COLL_LOCAL | entries[i / 3] | exits[i % 3], sizes[i % COUNT(sizes)], i % ranks);
  }
}
