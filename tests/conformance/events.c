/* Events, leaves, implicit groups and access regions. */
#include "harness.h"

enum { PIECES = 200, PIECE = 1500, LARGE = 400000 };
static char pieces[PIECES][PIECE];

static void offer_pieces(void) {
  for (int i = 0; i < PIECES; i++) fill(base[me] + i * PIECE, PIECE, i + me);
  memset(pieces, 0, sizeof pieces);
  barrier();
}

static void start_gets(gex_Event_t events[]) {
  offer_pieces();
  for (int i = 0; i < PIECES; i++) events[i] = gex_RMA_GetNB(world, pieces[i], next, base[next] + i * PIECE, PIECE, 0);
}

/* Checks the data of every retired event, and counts them. */
static int check_retired(const gex_Event_t events[]) {
  int retired = 0;
  for (int i = 0; i < PIECES; i++) {
    if (events[i] == GEX_EVENT_INVALID) retired++, CHECK_BYTES(pieces[i], PIECE, i + next);
  }
  return retired;
}

CASE(events, test_and_wait_for_one) {
  gex_Event_t events[PIECES];
  start_gets(events);
  for (int i = PIECES - 1; i >= 0; i--) {
    if (i % 2) gex_Event_Wait(events[i]);
    else GASNET_BLOCKUNTIL(gex_Event_Test(events[i]) == GASNET_OK);
    CHECK_BYTES(pieces[i], PIECE, i + next);
  }
  CHECK_OK(gex_Event_Test(GEX_EVENT_INVALID));
}

/* A poll inside the call may finish the transfer. Its event must be real all the same. */
CASE(events, a_transfer_with_unmapped_memory_always_has_an_event) {
  void *mapped = NULL;
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, NULL, &mapped, NULL, 0));
  if (next == me || mapped) return;
  char *large = filled(LARGE, me);
  for (int i = 0; i < 140; i++) {
    const gex_Event_t event = i % 2 ? gex_RMA_GetNB(world, large, next, base[next], 8, 0)
                                    : gex_RMA_PutNB(world, next, base[next], large, i ? 8 : LARGE, GEX_EVENT_NOW, 0);
    CHECK(event != GEX_EVENT_INVALID);
    gex_Event_Wait(event);
  }
  free(large);
}

CASE(events, some_of_many) {
  gex_Event_t events[PIECES];
  start_gets(events);
  for (int retired = check_retired(events), turn = 0; retired < PIECES; turn++) {
    if (turn % 2) gex_Event_WaitSome(events, PIECES, 0);
    else GASNET_BLOCKUNTIL(gex_Event_TestSome(events, PIECES, 0) == GASNET_OK);
    const int before = retired;
    CHECK((retired = check_retired(events)) > before);
  }
  CHECK_OK(gex_Event_TestSome(events, PIECES, 0));
  gex_Event_WaitSome(events, 0, 0);
}

CASE(events, all_of_many) {
  gex_Event_t events[PIECES];
  start_gets(events);
  gex_Event_WaitAll(events, PIECES, 0);
  CHECK_EQUAL(check_retired(events), PIECES);
  barrier();
  start_gets(events);
  GASNET_BLOCKUNTIL(gex_Event_TestAll(events, PIECES, 0) == GASNET_OK);
  CHECK_EQUAL(check_retired(events), PIECES);
}

/* Each way of learning that the source is free. Spoiling it then must not reach the target. */
static void put_and_spoil(int way, char *source, size_t bytes) {
  gex_Event_t root = GEX_EVENT_INVALID, leaf = GEX_EVENT_INVALID;
  char *const to = base[next];
  switch (way) {
    case 0: root = gex_RMA_PutNB(world, next, to, source, bytes, GEX_EVENT_NOW, 0); break;
    case 1: root = gex_RMA_PutNB(world, next, to, source, bytes, &leaf, 0); break;
    case 2:
      root = gex_RMA_PutNB(world, next, to, source, bytes, &leaf, 0);
      leaf = gex_Event_QueryLeaf(root, GEX_EC_LC);
      break;
    case 3: gex_RMA_PutNBI(world, next, to, source, bytes, GEX_EVENT_NOW, 0); break;
    case 4:
      gex_RMA_PutNBI(world, next, to, source, bytes, GEX_EVENT_GROUP, 0);
      gex_NBI_Wait(GEX_EC_LC, 0);
      break;
    default:
      gex_NBI_BeginAccessRegion(0);
      gex_RMA_PutNBI(world, next, to, source, bytes, GEX_EVENT_GROUP, 0);
      root = gex_NBI_EndAccessRegion(0);
      leaf = gex_Event_QueryLeaf(root, GEX_EC_LC);
  }
  gex_Event_Wait(leaf);
  memset(source, 0, bytes);
  gex_Event_Wait(root);
  gex_NBI_Wait(GEX_EC_PUT, 0);
}

CASE(events, local_completion_frees_the_source) {
  char *heap = filled(LARGE, 0);
  for (int way = 0; way < 6; way++) {
    for (size_t bytes = 40; bytes <= LARGE; bytes *= 100) {
      char *source = way % 2 ? heap : base[me] + HALF;
      fill(source, bytes, way + me);
      put_and_spoil(way, source, bytes);
      barrier();
      CHECK_BYTES(base[me], bytes, way + previous);
      barrier();
    }
  }
  free(heap);
}

CASE(events, leaves_and_roots_mix_in_one_array) {
  gex_Event_t events[2 * PIECES];
  for (int i = 0; i < PIECES; i++) {
    fill(pieces[i], PIECE, i + me);
    events[2 * i + i % 2] = gex_RMA_PutNB(world, next, base[next] + i * PIECE, pieces[i], PIECE, &events[2 * i + !(i % 2)], 0);
  }
  gex_Event_WaitAll(events, COUNT(events), 0);
  for (size_t i = 0; i < COUNT(events); i++) CHECK(events[i] == GEX_EVENT_INVALID);
  barrier();
  for (int i = 0; i < PIECES; i++) CHECK_BYTES(base[me] + i * PIECE, PIECE, i + previous);
}

CASE(events, regions_are_apart_from_the_implicit_group) {
  offer_pieces();
  gex_Event_t regions[2];
  for (int region = 0; region < 2; region++) {
    gex_NBI_BeginAccessRegion(0);
    for (int i = region; i < PIECES; i += 3) gex_RMA_GetNBI(world, pieces[i], next, base[next] + i * PIECE, PIECE, 0);
    regions[region] = gex_NBI_EndAccessRegion(0);
  }
  CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));
  for (int i = 2; i < PIECES; i += 3) gex_RMA_GetNBI(world, pieces[i], next, base[next] + i * PIECE, PIECE, 0);
  CHECK_OK(gex_NBI_Test(GEX_EC_PUT, 0));

  gex_Event_Wait(gex_Event_QueryLeaf(regions[1], GEX_EC_GET));
  for (int i = 1; i < PIECES; i += 3) CHECK_BYTES(pieces[i], PIECE, i + next);
  gex_Event_WaitAll(regions, 2, 0);
  for (int i = 0; i < PIECES; i += 3) CHECK_BYTES(pieces[i], PIECE, i + next);
  GASNET_BLOCKUNTIL(gex_NBI_Test(GEX_EC_GET, 0) == GASNET_OK);
  for (int i = 2; i < PIECES; i += 3) CHECK_BYTES(pieces[i], PIECE, i + next);

  gex_NBI_BeginAccessRegion(0);
  CHECK_OK(gex_Event_Test(gex_NBI_EndAccessRegion(0)));
}
