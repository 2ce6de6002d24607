/* Full queues: floods in all directions, and GEX_FLAG_IMMEDIATE against a rank that does not poll. */
#include "harness.h"

static counter_t requests, replies;
static gasnett_strongatomic64_t serial_sum;

HANDLER(flood_reply, MEDIUM_REPLY, 1, UNUSED gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t serial) {
  CHECK_BYTES(data, bytes, serial);
  gasnett_strongatomic64_add(&serial_sum, serial, 0);
  count_one(&replies);
}

HANDLER(flood, MEDIUM_REQUEST, 1, gex_Token_t token, void *data, size_t bytes, gex_AM_Arg_t serial) {
  gex_AM_ReplyMedium1(token, flood_reply, data, bytes, GEX_EVENT_NOW, 0, serial);
  count_one(&requests);
}

static void check_each_serial_came_back(uint64_t count) {
  await_count(&replies, count);
  CHECK_EQUAL(gasnett_strongatomic64_swap(&serial_sum, 0, 0), count * (count - 1) / 2);
}

CASE(pressure, all_flood_all) {
  const uint32_t each = 2400 / ranks / ranks + 100;
  char *data = filled(gex_AM_LUBReplyMedium(), 0);
  for (uint32_t serial = 0; serial < each * ranks; serial++) {
    const size_t bytes = serial % 61 ? serial % 300 : gex_AM_LUBReplyMedium();
    fill(data, bytes, serial);
    gex_AM_RequestMedium1(world, serial / each, flood, data, bytes, GEX_EVENT_NOW, 0, serial);
  }
  check_each_serial_came_back(each * ranks);
  await_count(&requests, each * ranks);
  free(data);
}

static volatile sig_atomic_t told_to_resume;
static void resume(UNUSED int signal) { told_to_resume = 1; }

/* Returns how many were accepted before the first refusal. */
static uint32_t send_until_refused(int negotiate, uint32_t most) {
  char data[512];
  uint32_t serial = 0;
  for (; serial < most; serial++) {
    fill(data, sizeof data, serial);
    if (!negotiate) {
      if (gex_AM_RequestMedium1(world, next, flood, data, sizeof data, GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE, serial)) break;
      continue;
    }
    gex_AM_SrcDesc_t descriptor =
        gex_AM_PrepareRequestMedium(world, next, data, sizeof data, sizeof data, GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE, 1);
    if (descriptor == GEX_AM_SRCDESC_NO_OP) break;
    if (gex_AM_CommitRequestMedium1_v2(descriptor, flood, sizeof data, GEX_FLAG_IMMEDIATE, serial)) {
      CHECK_OK(gex_AM_CancelRequestMedium(descriptor, 0));
      break;
    }
  }
  return serial;
}

/* Rank 1 stays out of the library until rank 0, on the same host, signals that it is through. */
static void press(int negotiate) {
  char *pids[MOST_RANKS];
  gex_Rank_t hosts;
  gex_System_QueryMyPosition(NULL, NULL, &hosts, NULL);
  const int can_stall = ranks > 1 && hosts == 1 && !gex_System_QueryHiddenAMConcurrencyLevel();
  told_to_resume = 0;
  const gasnett_sighandlerfn_t before = gasnett_reghandler(SIGUSR1, resume);
  share_address((void *)(intptr_t)getpid(), pids);

  uint32_t accepted = 0;
  if (me == 0) {
    const uint32_t most = can_stall ? 400000 : 1000;
    accepted = send_until_refused(negotiate, most);
    if (can_stall) CHECK(accepted < most && kill((pid_t)(intptr_t)pids[1], SIGUSR1) == 0);
    check_each_serial_came_back(accepted);
  } else if (me == 1 && can_stall) {
    for (int waited = 0; !told_to_resume; waited++) sleep_ms(1), CHECK(waited < 60000);
  }
  gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, &accepted, &accepted, sizeof accepted, 0));
  if (previous == 0) await_count(&requests, accepted);
  CHECK_EQUAL(gasnett_strongatomic32_read(&requests, 0), 0);
  gasnett_reghandler(SIGUSR1, before);
}

CASE(pressure, immediate_requests_never_block) { press(0); }

CASE(pressure, immediate_prepares_never_block) { press(1); }

CASE(pressure, immediate_transfers_happen_whole_or_not_at_all) {
  enum { WORDS = 3000 };
  static uint64_t expected[WORDS], found[WORDS];
  uint64_t *const remote = (uint64_t *)base[next];
  gex_RMA_PutBlocking(world, next, remote, memset(expected, 0, sizeof expected), sizeof expected, 0);
  for (int i = 0; i < WORDS; i++) {
    const uint64_t value = i + 1;
    if (!gex_RMA_PutNBI(world, next, remote + i, (void *)&value, 8, GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE)) expected[i] = value;
  }
  gex_NBI_Wait(GEX_EC_PUT, 0);
  gex_RMA_GetBlocking(world, found, next, remote, sizeof found, 0);
  CHECK(!memcmp(found, expected, sizeof found));
  for (int i = 0; i < WORDS; i++) {
    found[i] = UINT64_MAX;
    if (gex_RMA_GetNBI(world, found + i, next, remote + i, 8, GEX_FLAG_IMMEDIATE)) expected[i] = UINT64_MAX;
  }
  gex_NBI_Wait(GEX_EC_GET, 0);
  CHECK(!memcmp(found, expected, sizeof found));
}
