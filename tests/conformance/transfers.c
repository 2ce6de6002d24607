/* Put and get in every form, from every kind of local memory. */
#include <sys/mman.h>

#include "harness.h"

enum { BLOCKING, EXPLICIT, IMPLICIT, FORMS };
enum { GUARD = 0x5a };

static void put(int form, char *to, char *from, size_t bytes) {
  if (form == BLOCKING) CHECK_OK(gex_RMA_PutBlocking(world, next, to, from, bytes, 0));
  if (form == EXPLICIT) gex_Event_Wait(gex_RMA_PutNB(world, next, to, from, bytes, GEX_EVENT_DEFER, 0));
  if (form == IMPLICIT) CHECK_OK(gex_RMA_PutNBI(world, next, to, from, bytes, GEX_EVENT_DEFER, 0));
  gex_NBI_Wait(GEX_EC_PUT, 0);
}

static void get(int form, char *to, char *from, size_t bytes) {
  if (form == BLOCKING) CHECK_OK(gex_RMA_GetBlocking(world, to, next, from, bytes, 0));
  if (form == EXPLICIT) gex_Event_Wait(gex_RMA_GetNB(world, to, next, from, bytes, 0));
  if (form == IMPLICIT) CHECK_OK(gex_RMA_GetNBI(world, to, next, from, bytes, 0));
  gex_NBI_Wait(GEX_EC_GET, 0);
}

/* The owner checks what was put, and the bytes on either side. `local` has a spare byte at each end. */
static void round_trip(int form, char *local, size_t bytes) {
  const size_t offset = 1 + bytes % 13;
  char *const inbox = base[me] + offset;
  inbox[-1] = inbox[bytes] = local[-1] = local[bytes] = GUARD;
  fill(local, bytes, bytes + me);
  barrier();
  put(form, base[next] + offset, local, bytes);
  barrier();
  CHECK_BYTES(inbox, bytes, bytes + previous);
  memset(local, 0, bytes);
  get(form, local, base[next] + offset, bytes);
  CHECK_BYTES(local, bytes, bytes + me);
  CHECK(inbox[-1] == GUARD && inbox[bytes] == GUARD && local[-1] == GUARD && local[bytes] == GUARD);
  barrier();
}

static void round_trips(char *local, size_t room) {
  static const size_t sizes[] = {0, 1, 2, 4, 7, 8, 16, 65, 257, 4096, 8193, 65535, 65537, 1100001};
  static unsigned turn;
  turn++;
  for (size_t i = 0; i < COUNT(sizes) && sizes[i] + 8 <= room; i++) round_trip((i + turn) % FORMS, local + 1 + i % 4, sizes[i]);
}

CASE(transfers, from_the_segment) { round_trips(base[me] + HALF, HALF); }

CASE(transfers, from_the_heap) {
  char *heap = filled(HALF, 0);
  round_trips(heap, HALF);
  free(heap);
}

CASE(transfers, from_the_stack) {
  char stack[70000];
  round_trips(stack, sizeof stack);
}

/* A stale registration of the first mapping would move the wrong pages. */
CASE(transfers, from_memory_mapped_anew) {
  const size_t room = 1 << 19;
  void *address = NULL;
  for (int round = 0; round < FORMS; round++) {
    address = mmap(address, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(address != MAP_FAILED);
    round_trip(round, (char *)address + 8, room - 16 - round);
    CHECK_OK(munmap(address, room));
  }
}

static counter_t arrivals;

HANDLER(constant_arrived, GEX_FLAG_AM_LONG | GEX_FLAG_AM_REQUEST, 0, UNUSED gex_Token_t token, void *data, size_t bytes) {
  CHECK(!memcmp(data, base[me], bytes));
  count_one(&arrivals);
}

#define TENFOLD(text) text text text text text text text text text text

CASE(transfers, from_read_only_memory) {
  static const char constant[] = TENFOLD(TENFOLD(TENFOLD(TENFOLD("thirty-one bytes of a constant."))));
  put(BLOCKING, base[next], (char *)constant, sizeof constant);
  gex_AM_RequestLong0(world, next, constant_arrived, (void *)constant, sizeof constant, base[next] + HALF, GEX_EVENT_NOW, 0);
  await_count(&arrivals, 1);
  CHECK(!memcmp(base[me], constant, sizeof constant));
}

CASE(transfers, the_whole_segment) {
  char *heap = filled(SEGMENT_BYTES, me);
  put(EXPLICIT, base[next], heap, SEGMENT_BYTES);
  barrier();
  CHECK_BYTES(base[me], SEGMENT_BYTES, previous);
  free(heap);
}

CASE(transfers, values_of_every_width) {
  for (size_t bytes = 1; bytes <= SIZEOF_GEX_RMA_VALUE_T; bytes++) {
    for (int form = 0; form < FORMS; form++) {
      const gex_RMA_Value_t value = 0xf1e2d3c4b5a69788u + form, mask = UINT64_MAX >> (64 - 8 * bytes);
      char *const word = base[next] + 8;
      gex_RMA_PutBlockingVal(world, next, word, 0, 8, 0);
      if (form == BLOCKING) CHECK_OK(gex_RMA_PutBlockingVal(world, next, word, value, bytes, 0));
      if (form == EXPLICIT) gex_Event_Wait(gex_RMA_PutNBVal(world, next, word, value, bytes, 0));
      if (form == IMPLICIT) CHECK_OK(gex_RMA_PutNBIVal(world, next, word, value, bytes, 0));
      gex_NBI_Wait(GEX_EC_PUT, 0);
      CHECK_EQUAL(gex_RMA_GetBlockingVal(world, next, word, 8, 0), value & mask);
      CHECK_EQUAL(gex_RMA_GetBlockingVal(world, next, word, 1, 0), value & 0xff);
    }
  }
}

/* This must also compile without a warning, though the compiler knows the objects and not the sizes. */
CASE(transfers, small_variables_with_sizes_known_only_at_run_time) {
  volatile size_t two = 2, four = 4, eight = 8;
  uint16_t narrow = 0x1234;
  uint32_t halves[2] = {1, 2};
  uint64_t wide = 0;
  gex_RMA_PutBlocking(world, next, base[next], halves, eight, 0);
  gex_RMA_PutBlocking(world, next, base[next], &narrow, two, 0);
  gex_RMA_GetBlocking(world, &wide, next, base[next], eight, 0);
  gex_RMA_GetBlocking(world, &halves[two / 2], next, base[next], four, 0);
  gex_RMA_GetBlocking(world, &narrow, next, base[next] + 4, two, 0);
  CHECK_EQUAL(wide, 0x200001234);
  CHECK(halves[0] == 1 && halves[1] == 0x1234 && narrow == 2);
}

CASE(transfers, to_every_rank) {
  char data[1000];
  fill(data, sizeof data, me);
  for (gex_Rank_t rank = 0; rank < ranks; rank++) {
    const gex_Flags_t hint = rank == me ? 0 : GEX_FLAG_PEER_NEVER_SELF;
    gex_RMA_PutNBI(world, rank, base[rank] + me * sizeof data, data, sizeof data, GEX_EVENT_DEFER, hint);
  }
  gex_NBI_Wait(GEX_EC_ALL, 0);
  barrier();
  for (gex_Rank_t rank = 0; rank < ranks; rank++) CHECK_BYTES(base[me] + rank * sizeof data, sizeof data, rank);
}

#if GASNET_SEGMENT_EVERYTHING
CASE(transfers, to_stacks_and_statics) {
  static char in_data[5000];
  char on_stack[sizeof in_data], data[sizeof in_data], *targets[MOST_RANKS];
  for (int round = 0; round < 2; round++) {
    share_address(round ? on_stack : in_data, targets);
    fill(data, sizeof data, me);
    put(BLOCKING, targets[next], data, sizeof data);
    get(BLOCKING, (char *)memset(data, 0, sizeof data), targets[next], sizeof data);
    barrier();
    CHECK_BYTES(targets[me], sizeof data, previous);
    CHECK_BYTES(data, sizeof data, me);
  }
}
#endif
