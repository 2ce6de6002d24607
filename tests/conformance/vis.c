/* Vector, indexed and strided transfers, compared with plain copies. */
#include "harness.h"

enum { ROOM = 1 << 18, MOST_LEVELS = 4, MOST_PIECES = 2000, FORMS = 3 };

/* `shadow` is what the remote memory should hold, and `expected` what `local` should. */
static char local[ROOM], expected[ROOM], shadow[ROOM];

/* Calls the Blocking, NB or NBI form, and completes it. */
#define TRANSFER(form, call, ...)                                              \
  do {                                                                         \
    if ((form) % FORMS == 0) CHECK_OK(call##Blocking(world, __VA_ARGS__, 0));  \
    if ((form) % FORMS == 1) gex_Event_Wait(call##NB(world, __VA_ARGS__, 0));  \
    if ((form) % FORMS == 2) CHECK_OK(call##NBI(world, __VA_ARGS__, 0));       \
    gex_NBI_Wait(GEX_EC_PUT | GEX_EC_GET, 0);                                  \
  } while (0)

static void prepare(size_t bytes, uint64_t seed) {
  CHECK(bytes <= ROOM);
  fill(local, bytes, seed);
  fill(expected, bytes, seed);
  fill(shadow, bytes, ~seed);
  gex_RMA_PutBlocking(world, next, base[next], shadow, bytes, 0);
}

static void compare(size_t bytes) {
  CHECK(!memcmp(local, expected, bytes));
  gex_RMA_GetBlocking(world, local, next, base[next], bytes, 0);
  CHECK(!memcmp(local, shadow, bytes));
}

typedef struct {
  ptrdiff_t strides[MOST_LEVELS];
  size_t start, extent;
} layout_t;

/* Nests the dimensions in a random order, with random padding and direction. */
static layout_t draw_layout(uint64_t *seed, size_t element, const size_t count[], size_t levels) {
  layout_t layout = {{0}, draw(seed, 5), element};
  size_t order[MOST_LEVELS] = {0, 1, 2, 3};
  for (size_t i = 0; i < levels; i++) {
    const size_t pick = draw(seed, 2) ? i : i + draw(seed, levels - i), level = order[pick];
    order[pick] = order[i];
    const size_t stride = layout.extent + (draw(seed, 2) ? 0 : draw(seed, 9));
    const int backwards = !draw(seed, 4);
    layout.strides[level] = backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
    if (backwards) layout.start += stride * (count[level] - 1);
    layout.extent = stride * count[level];
  }
  layout.extent += 8;
  return layout;
}

static void copy_strided(char *to, const ptrdiff_t to_strides[], const char *from, const ptrdiff_t from_strides[],
                         size_t element, const size_t count[], size_t levels) {
  if (!levels--) {
    memcpy(to, from, element);
    return;
  }
  for (ptrdiff_t i = 0; i < (ptrdiff_t)count[levels]; i++) {
    copy_strided(to + i * to_strides[levels], to_strides, from + i * from_strides[levels], from_strides, element, count, levels);
  }
}

CASE(vis, strided_follows_the_model) {
  static const size_t elements[] = {1, 3, 4, 8, 16, 24, 300, 9000, 40000};
  for (uint64_t turn = 0; turn < 90; turn++) {
    uint64_t seed = 1000 * (turn * MOST_RANKS + me);
    const size_t element = elements[draw(&seed, COUNT(elements))], levels = draw(&seed, MOST_LEVELS + 1);
    size_t count[MOST_LEVELS], left = ROOM / 2 / (element + 8);
    for (size_t i = 0; i < levels; i++) left /= count[i] = 1 + draw(&seed, MIN(left, i ? 12 : 150));
    layout_t here = draw_layout(&seed, element, count, levels), there = draw_layout(&seed, element, count, levels);
    const size_t bytes = MAX(here.extent, there.extent);
    char *const remote = base[next] + there.start;
    prepare(bytes, seed);
    if (turn % 2) {
      TRANSFER(turn, gex_VIS_StridedPut, next, remote, there.strides, local + here.start, here.strides, element, count, levels);
      copy_strided(shadow + there.start, there.strides, local + here.start, here.strides, element, count, levels);
    } else {
      TRANSFER(turn, gex_VIS_StridedGet, local + here.start, here.strides, next, remote, there.strides, element, count, levels);
      copy_strided(expected + here.start, here.strides, shadow + there.start, there.strides, element, count, levels);
    }
    compare(bytes);
  }
}

/* Cuts `total` bytes into pieces, laid out downwards from `end` with gaps. A piece may be empty unless all have
 * the one `length`. */
static size_t cut(uint64_t *seed, gex_Memvec_t pieces[], void *starts[], char *end, size_t total, size_t length) {
  const size_t longest = total / 500 + (draw(seed, 2) ? 40 : 20000);
  size_t count = 0;
  for (; total; count++) {
    size_t bytes = length ? length : draw(seed, longest);
    bytes = MIN(bytes, total);
    CHECK(count < MOST_PIECES);
    starts[count] = end -= bytes + draw(seed, 3);
    pieces[count] = (gex_Memvec_t){end, bytes};
    total -= bytes;
  }
  return count;
}

/* Copies between two lists, whose addresses are relative to the origins and stand for places in the mirrors. */
static void copy_pieces(char *to_mirror, char *to_origin, const gex_Memvec_t to[], size_t to_count,
                        char *from_mirror, char *from_origin, const gex_Memvec_t from[], size_t from_count) {
  static char packed[ROOM];
  char *cursor = packed;
  for (size_t i = 0; i < from_count; cursor += from[i++].gex_len) {
    memcpy(cursor, from_mirror + ((char *)from[i].gex_addr - from_origin), from[i].gex_len);
  }
  cursor = packed;
  for (size_t i = 0; i < to_count; cursor += to[i++].gex_len) {
    memcpy(to_mirror + ((char *)to[i].gex_addr - to_origin), cursor, to[i].gex_len);
  }
}

static void transfer_pieces(uint64_t turn, size_t total, size_t here_length, size_t there_length) {
  static gex_Memvec_t here[MOST_PIECES], there[MOST_PIECES];
  static void *here_starts[MOST_PIECES], *there_starts[MOST_PIECES];
  uint64_t seed = 10000 * (turn * MOST_RANKS + me);
  const size_t bytes = total + 2 * MOST_PIECES;
  const size_t heres = cut(&seed, here, here_starts, local + bytes, total, here_length);
  const size_t theres = cut(&seed, there, there_starts, base[next] + bytes, total, there_length);
  prepare(bytes, seed);
  if (turn % 2) {
    if (!here_length) TRANSFER(turn, gex_VIS_VectorPut, next, theres, there, heres, here);
    else TRANSFER(turn, gex_VIS_IndexedPut, next, theres, there_starts, there_length, heres, here_starts, here_length);
    copy_pieces(shadow, base[next], there, theres, local, local, here, heres);
  } else {
    if (!here_length) TRANSFER(turn, gex_VIS_VectorGet, heres, here, next, theres, there);
    else TRANSFER(turn, gex_VIS_IndexedGet, heres, here_starts, here_length, next, theres, there_starts, there_length);
    copy_pieces(expected, local, here, heres, shadow, base[next], there, theres);
  }
  compare(bytes);
}

CASE(vis, vector_follows_the_model) {
  static const size_t totals[] = {0, 1, 700, 9001, 150000};
  for (uint64_t turn = 0; turn < 30; turn++) transfer_pieces(turn, totals[turn % COUNT(totals)], 0, 0);
}

CASE(vis, indexed_follows_the_model) {
  static const size_t shapes[][3] = {{8, 8, 1}, {16000, 8, 16000}, {12000, 40, 6}, {120000, 20000, 30000}, {90000, 45000, 50}};
  for (uint64_t turn = 0; turn < 30; turn++) {
    const size_t *shape = shapes[turn % COUNT(shapes)];
    transfer_pieces(turn, shape[0], shape[1], shape[2]);
  }
}

CASE(vis, empty_transfers_do_nothing) {
  const ptrdiff_t strides[] = {8, 64};
  const size_t count[] = {4, 0};
  prepare(300, 1);
  TRANSFER(0, gex_VIS_StridedPut, next, base[next], strides, local, strides, 8, count, 2);
  TRANSFER(1, gex_VIS_StridedGet, NULL, NULL, next, NULL, NULL, 0, NULL, 5);
  TRANSFER(2, gex_VIS_IndexedPut, next, 0, NULL, 8, 0, NULL, 8);
  compare(300);
}

enum { ROWS = 3000, ROW = 24 };
static const ptrdiff_t packed_rows[] = {ROW}, spread_rows[] = {2 * ROW};
static const size_t rows[] = {ROWS};
static counter_t completions;

static void check_spread_rows(const char *spread, gex_Rank_t sender) {
  char *packed = filled(ROWS * ROW, 0);
  copy_strided(packed, packed_rows, spread, spread_rows, ROW, rows, 1);
  CHECK_BYTES(packed, ROWS * ROW, sender);
  free(packed);
}

HANDLER(rows_landed, MEDIUM_REPLY, 0, gex_Token_t token, void *note, size_t bytes) {
  CHECK(sender_of(token) == previous && bytes == GEX_VIS_MAX_PEERCOMPLETION);
  CHECK_BYTES(note, bytes, 7);
  check_spread_rows(base[me], previous);
  count_one(&completions);
}

CASE(vis, the_peer_learns_of_completion) {
  char note[GEX_VIS_MAX_PEERCOMPLETION];
  fill(note, sizeof note, 7);
  fill(local, ROWS * ROW, me);
  for (int form = 0; form < FORMS; form++) {
    memset(base[me], 0, 2 * ROWS * ROW);
    barrier();
    gex_VIS_SetPeerCompletionHandler(rows_landed, note, sizeof note, 0);
    TRANSFER(form, gex_VIS_StridedPut, next, base[next], spread_rows, local, packed_rows, ROW, rows, 1);
    await_count(&completions, 1);
  }
  gex_VIS_SetPeerCompletionHandler(rows_landed, note, sizeof note, 0);
  gex_VIS_SetPeerCompletionHandler(0, NULL, 0, 0);
  TRANSFER(0, gex_VIS_StridedPut, next, base[next] + HALF, spread_rows, local, packed_rows, ROW, rows, 1);
  barrier();
  CHECK_EQUAL(gasnett_strongatomic32_read(&completions, 0), 0);
}

CASE(vis, local_completion_frees_the_source) {
  fill(local, ROWS * ROW, me);
  gex_Event_t root = gex_VIS_StridedPutNB(world, next, base[next], spread_rows, local, packed_rows, ROW, rows, 1,
                                          GEX_FLAG_ENABLE_LEAF_LC);
  gex_Event_Wait(gex_Event_QueryLeaf(root, GEX_EC_LC));
  memset(local, 0, ROWS * ROW);
  gex_Event_Wait(root);
  barrier();
  check_spread_rows(base[me], previous);
}

enum { CELLS = 500, GRID_ROW = 520, LINE_CELLS = 16, HALO_ROUNDS = 36 };

/* Each cell of the destination has a cache line of its own. Returns the event, unless it is an implicit put. */
static gex_Event_t put_column(int column, int round, int is_implicit) {
  const ptrdiff_t down[] = {GRID_ROW * sizeof(int64_t)}, along[] = {sizeof(int64_t)};
  const size_t count[] = {CELLS};
  static int64_t cells[CELLS];
  int64_t *to = (int64_t *)base[next] + column * LINE_CELLS;
  for (int row = 0; row < CELLS; row++) cells[row] = (int64_t)round << 32 | column << 24 | row << 8 | me;
  const gex_Flags_t flags = GEX_FLAG_ENABLE_LEAF_LC;
  if (is_implicit) {
    CHECK_OK(gex_VIS_StridedPutNBI(world, next, to, down, cells, along, sizeof *cells, count, 1, flags));
    gex_NBI_Wait(GEX_EC_LC, 0);
    return GEX_EVENT_INVALID;
  }
  gex_Event_t event = gex_VIS_StridedPutNB(world, next, to, down, cells, along, sizeof *cells, count, 1, flags);
  gex_Event_Wait(gex_Event_QueryLeaf(event, GEX_EC_LC));
  return event;
}

static void check_and_clear_column(int column, int round) {
  for (int row = 0; row < CELLS; row++) {
    int64_t *cell = (int64_t *)base[me] + row * GRID_ROW + column * LINE_CELLS;
    CHECK_EQUAL(*cell, (int64_t)round << 32 | column << 24 | row << 8 | previous);
    *cell = 0;
  }
}

/* A neighbor that uses the same cache lines is offered such puts. There are more of them than offers can be out. */
CASE(vis, columns_of_a_halo_arrive_in_every_round) {
  for (int round = 0; round < HALO_ROUNDS; round++) {
    const int columns = 1 + round % 12;
    gex_Event_t first = put_column(0, round, 0);
    for (int column = 1; column < columns; column++) put_column(column, round, 1);
    gex_Event_Wait(first);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    barrier();
    for (int column = 0; column < columns; column++) check_and_clear_column(column, round);
    barrier();
  }
}

/* The receiver of a round polls only after the put is complete, and must not then carry out an offer of it again. */
CASE(vis, a_column_reaches_a_mapped_neighbor_though_neither_polls) {
  void *mapped = NULL;
#if !GASNET_SEGMENT_EVERYTHING
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, NULL, &mapped, NULL, 0));
#endif
  int32_t is_mapped = mapped && ranks > 1, are_mapped;
  gex_Event_Wait(gex_Coll_ReduceToAllNB(world, &are_mapped, &is_mapped, GEX_DT_I32, 4, 1, GEX_OP_AND, NULL, NULL, 0));
  volatile int *flag = (volatile int *)(base[me] + HALF);
  *flag = 0;
  barrier();
  for (int round = 1; are_mapped && round <= HALO_ROUNDS; round++) {
    const int column = round % (GRID_ROW / LINE_CELLS);
    if (me == 0) {
      gex_Event_t event = put_column(column, round, 0);
      while (gex_Event_Test(event)) continue;
      gex_RMA_PutBlockingVal(world, next, base[next] + HALF, round, sizeof(int), 0);
    }
    if (me == 1) {
      while (*flag != round) gasnett_sched_yield();
      gasnett_local_rmb();
      check_and_clear_column(column, round);
    }
    barrier();
    if (me == 1) CHECK_EQUAL(((int64_t *)base[me])[column * LINE_CELLS], 0);
    barrier();
  }
}

/* Chapel does this. */
CASE(vis, strided_reaches_outside_the_segment) {
  char *heaps[MOST_RANKS];
  share_address(filled(2 * ROWS * ROW, 0), heaps);
  fill(local, ROWS * ROW, me);
  TRANSFER(0, gex_VIS_StridedPut, next, heaps[next], spread_rows, local, packed_rows, ROW, rows, 1);
  TRANSFER(1, gex_VIS_StridedGet, expected, packed_rows, next, heaps[next], spread_rows, ROW, rows, 1);
  CHECK_BYTES(expected, ROWS * ROW, me);
  barrier();
  check_spread_rows(heaps[me], previous);
  free(heaps[me]);
}
