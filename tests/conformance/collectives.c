/* Broadcast and reductions, compared with a plain model. */
#include "operations.h"

#define TO_ALL GEX_RANK_INVALID

static gex_Event_t start_reduction(gex_TM_t team, gex_Rank_t root, void *to, void *from, gex_DT_t type, size_t width,
                                   size_t count, gex_OP_t operation, gex_Coll_ReduceFn_t function, void *data) {
  if (root == TO_ALL) return gex_Coll_ReduceToAllNB(team, to, from, type, width, count, operation, function, data, 0);
  if (root != gex_TM_QueryRank(team)) to = NULL;
  return gex_Coll_ReduceToOneNB(team, root, to, from, type, width, count, operation, function, data, 0);
}

CASE(collectives, broadcast) {
  static const size_t sizes[] = {1, 8, 41, 1000, 8193, 65536, 1500001};
  for (size_t i = 0; i < 2 * COUNT(sizes) - 1; i++) {
    const size_t bytes = sizes[i % COUNT(sizes)];
    const gex_Rank_t root = i % ranks;
    char *from = filled(bytes, i + me), *to = i % 3 == 0 ? from : i % 3 == 1 ? base[me] + 1 : filled(bytes, 0);
    to[bytes] = 'x';
    gex_Event_Wait(gex_Coll_BroadcastNB(world, root, to, me == root ? from : NULL, bytes, 0));
    CHECK_BYTES(to, bytes, i + root);
    CHECK(to[bytes] == 'x');
    if (i % 3 == 2) free(to);
    free(from);
  }
}

#define DEFINE_REDUCTION(name, type, wrapping, is_integer)                                                            \
  static void reduce_##name(gex_OP_t operation, size_t count, gex_Rank_t root, int in_place) {                        \
    if (!is_integer && operation & BITWISE) return;                                                                   \
    type *from = (type *)filled(count * sizeof(type), 0), *to = in_place ? from : (type *)base[me];                   \
    for (size_t i = 0; i < count; i++) from[i] = operand_##name(i * MOST_RANKS + me);                                 \
    gex_Event_Wait(start_reduction(world, root, to, from, GEX_DT_##name, sizeof(type), count, operation, NULL, NULL)); \
    const int receives = root == TO_ALL || root == me;                                                                \
    for (size_t i = 0; i < count; i++) {                                                                              \
      type expected = operand_##name(i * MOST_RANKS);                                                                 \
      for (gex_Rank_t rank = 1; receives && rank < ranks; rank++) {                                                   \
        expected = apply_##name(operation, expected, operand_##name(i * MOST_RANKS + rank), 0);                       \
      }                                                                                                               \
      if (receives) CHECK(to[i] == expected);                                                                         \
      if (!receives || !in_place) CHECK(from[i] == operand_##name(i * MOST_RANKS + me));                              \
    }                                                                                                                 \
    free(from);                                                                                                       \
  }
EVERY_TYPE(DEFINE_REDUCTION)

#define NAME_REDUCTION(name, ...) reduce_##name,
static void (*const reduce[])(gex_OP_t, size_t, gex_Rank_t, int) = {EVERY_TYPE(NAME_REDUCTION)};
static const gex_OP_t operations[] = {GEX_OP_ADD, GEX_OP_MULT, GEX_OP_MIN, GEX_OP_MAX, GEX_OP_AND, GEX_OP_OR, GEX_OP_XOR};

CASE(collectives, every_type_and_operation) {
  uint64_t seed = 1;
  for (size_t type = 0; type < COUNT(reduce); type++) {
    for (size_t i = 0; i < COUNT(operations); i++) {
      const size_t count = 1 + draw(&seed, 40), root = draw(&seed, ranks), in_place = draw(&seed, 2);
      reduce[type](operations[i], count, TO_ALL, in_place);
      reduce[type](operations[i], count, root, !in_place);
    }
  }
}

CASE(collectives, large_reductions) {
  static const size_t counts[] = {511, 2049, 8192, 16385, 100003};
  for (size_t i = 0; i < COUNT(counts); i++) {
    reduce[i](GEX_OP_ADD, counts[i], TO_ALL, i % 2);
    reduce[i + 1](GEX_OP_MAX, counts[i], i % ranks, !(i % 2));
  }
}

/* x -> scale * x + shift. Composing such maps is associative, but not commutative. */
typedef struct {
  uint32_t scale, shift, unused;
} map_t;

static map_t map_of(gex_Rank_t rank, size_t index) { return (map_t){3 + 2 * rank, (uint32_t)index + rank * rank, 0}; }

static map_t compose(map_t left, map_t right) {
  return (map_t){left.scale * right.scale, left.shift * right.scale + right.shift, 0};
}

/* `data` points to the number of maps in one element. */
static void compose_all(const void *left, void *right, size_t count, const void *data) {
  const map_t *lefts = (const map_t *)left;
  map_t *rights = (map_t *)right;
  for (size_t i = 0; i < count * *(const size_t *)data; i++) rights[i] = compose(lefts[i], rights[i]);
}

static void reduce_in_order(gex_TM_t team, gex_Rank_t root, size_t per_element, size_t count) {
  const gex_Rank_t position = gex_TM_QueryRank(team);
  const size_t maps = per_element * count;
  map_t *from = (map_t *)filled(2 * maps * sizeof(map_t), 0), *to = from + maps;
  for (size_t i = 0; i < maps; i++) from[i] = map_of(position, i);
  gex_Event_Wait(start_reduction(team, root, to, from, GEX_DT_USER, per_element * sizeof(map_t), count, GEX_OP_USER_NC,
                                 compose_all, &per_element));
  for (size_t i = 0; i < maps && (root == TO_ALL || root == position); i++) {
    map_t expected = map_of(0, i);
    for (gex_Rank_t rank = 1; rank < gex_TM_QuerySize(team); rank++) expected = compose(expected, map_of(rank, i));
    CHECK(to[i].scale == expected.scale && to[i].shift == expected.shift);
  }
  free(from);
}

/* The second team's order interleaves the neighborhoods. */
CASE(collectives, non_commutative_operations_keep_rank_order) {
  gex_TM_t teams[] = {world, split(world, 0, me % 2)};
  for (size_t i = 0; i < COUNT(teams); i++) {
    for (gex_Rank_t root = 0; root <= ranks; root++) reduce_in_order(teams[i], root == ranks ? TO_ALL : root, 1, 3);
    reduce_in_order(teams[i], TO_ALL, 1, 20000);
    reduce_in_order(teams[i], ranks - 1, 1, 20000);
    reduce_in_order(teams[i], TO_ALL, 7000, 2);
  }
  destroy_team(teams[1]);
}

static void add_doubles(const void *left, void *right, size_t count, const void *data) {
  CHECK(data == &ranks && (uintptr_t)left % 8 == 0 && (uintptr_t)right % 8 == 0);
  for (size_t i = 0; i < count; i++) ((double *)right)[i] += ((const double *)left)[i];
}

CASE(collectives, user_operation_on_a_built_in_type) {
  double mine[] = {(double)me, 1}, sums[2];
  gex_Event_Wait(start_reduction(world, TO_ALL, sums, mine, GEX_DT_DBL, 8, 2, GEX_OP_USER, add_doubles, &ranks));
  CHECK(sums[0] == ranks * (ranks - 1) / 2 && sums[1] == ranks);
}

/* One rank starts late, so the others' data arrive before it has asked for them. */
CASE(collectives, many_in_flight) {
  enum { ROUNDS = 40 };
  gex_TM_t reversed = split(world, 0, -(int)me);
  gex_Event_t events[ROUNDS][3];
  char *blocks[ROUNDS];
  int64_t sums[ROUNDS];
  if (me == ranks / 2) sleep_ms(10);
  for (int i = 0; i < ROUNDS; i++) {
    const size_t bytes = i % 10 ? 100 : 100000;
    blocks[i] = filled(bytes, i + me);
    sums[i] = i + me;
    events[i][0] = gex_Coll_BroadcastNB(world, i % ranks, blocks[i], blocks[i], bytes, 0);
    events[i][1] = start_reduction(i % 2 ? world : reversed, TO_ALL, sums + i, sums + i, GEX_DT_I64, 8, 1, GEX_OP_ADD, NULL, NULL);
    events[i][2] = gex_Coll_BarrierNB(i % 3 ? reversed : world, 0);
  }
  for (int i = ROUNDS; i--;) {
    gex_Event_WaitAll(events[i], 3, 0);
    CHECK_BYTES(blocks[i], i % 10 ? 100 : 100000, i + i % ranks);
    CHECK_EQUAL(sums[i], i * ranks + ranks * (ranks - 1) / 2);
    free(blocks[i]);
  }
  destroy_team(reversed);
}

/* The root need not wait for anyone, so it can run far ahead. */
CASE(collectives, a_stream_of_broadcasts) {
  if (me == ranks - 1) sleep_ms(10);
  for (uint64_t i = 0; i < 300; i++) {
    uint64_t word = me ? 0 : i * i;
    gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, &word, &word, sizeof word, 0));
    CHECK_EQUAL(word, i * i);
  }
}
