#include "harness.h"

void check_equal(const char *file, int line, const char *what, int64_t found, int64_t expected) {
  if (found != expected) fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, found, expected);
}

static uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 31)) * 0x9e3779b97f4a7c15u;
  return value ^ (value >> 29);
}

static uint64_t word_at(size_t offset, uint64_t seed) { return mix((seed + 1) * 0x100000001b3u + offset); }

void fill(void *bytes, size_t count, uint64_t seed) {
  uint64_t word;
  size_t offset = 0;
  for (; word = word_at(offset, seed), offset + sizeof word <= count; offset += sizeof word) {
    memcpy((char *)bytes + offset, &word, sizeof word);
  }
  if (offset < count) memcpy((char *)bytes + offset, &word, count - offset);
}

void check_bytes(const char *file, int line, const void *bytes, size_t count, uint64_t seed) {
  for (size_t offset = 0; offset < count; offset += sizeof(uint64_t)) {
    const uint64_t word = word_at(offset, seed);
    const char *found = (const char *)bytes + offset;
    if (offset + sizeof word <= count ? memcmp(found, &word, sizeof word) : memcmp(found, &word, count - offset)) {
      fail(file, line, "wrong data at byte %zu of %zu", offset, count);
    }
  }
}

char *filled(size_t count, uint64_t seed) {
  char *bytes = (char *)malloc(count + 1);
  CHECK(bytes);
  fill(bytes, count, seed);
  return bytes;
}

size_t draw(uint64_t *state, size_t bound) { return (mix(mix(++*state)) >> 8) % bound; }

void count_one(counter_t *counter) { gasnett_strongatomic32_increment(counter, GASNETT_ATOMIC_REL); }

void await_count(counter_t *counter, uint32_t count) {
  GASNET_BLOCKUNTIL(gasnett_strongatomic32_read(counter, 0) >= count);
  gasnett_strongatomic32_subtract(counter, count, GASNETT_ATOMIC_ACQ);
}

void barrier(void) { gex_Event_Wait(gex_Coll_BarrierNB(world, 0)); }

void sleep_ms(unsigned milliseconds) {
  struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  while (nanosleep(&left, &left)) CHECK_EQUAL(errno, EINTR);
}

gex_Rank_t sender_of(gex_Token_t token) {
  gex_Token_Info_t info;
  CHECK(gex_Token_Info(token, &info, GEX_TI_SRCRANK) & GEX_TI_SRCRANK);
  return info.gex_srcrank;
}

static char *shared_addresses[MOST_RANKS];
static counter_t addresses_seen;

HANDLER(take_address, MEDIUM_REQUEST, 0, gex_Token_t token, void *payload, size_t bytes) {
  memcpy(&shared_addresses[sender_of(token)], payload, bytes);
  count_one(&addresses_seen);
}

void share_address(void *mine, char *all[]) {
  for (gex_Rank_t rank = 0; rank < ranks; rank++) {
    gex_AM_RequestMedium0(world, rank, take_address, &mine, sizeof mine, GEX_EVENT_NOW, 0);
  }
  await_count(&addresses_seen, ranks);
  memcpy(all, shared_addresses, ranks * sizeof *all);
  barrier();
}

gex_TM_t split(gex_TM_t parent, int color, int key) {
  gex_TM_t team = GEX_TM_INVALID;
  gex_TM_Split(&team, parent, color, key, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
  CHECK(team != GEX_TM_INVALID);
  return team;
}

void destroy_team(gex_TM_t team) { CHECK_EQUAL(gex_TM_Destroy(team, NULL, 0), 0); }
