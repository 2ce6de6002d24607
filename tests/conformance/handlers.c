/* Registration, tokens and handler-safe locks. */
#include "harness.h"

static counter_t arrivals;

HANDLER(inspect_reply, SHORT_REPLY, 0, gex_Token_t token) {
  gex_Token_Info_t info;
  CHECK_EQUAL(gex_Token_Info(token, &info, GEX_TI_ALL), GEX_TI_ALL);
  CHECK(info.gex_srcrank == next && !info.gex_is_req && !info.gex_is_long);
  count_one(&arrivals);
}

HANDLER(inspect, MEDIUM_REQUEST, 1, gex_Token_t token, UNUSED void *payload, size_t bytes, gex_AM_Arg_t sender) {
  gex_Token_Info_t info;
  CHECK_EQUAL(gex_Token_Info(token, &info, GEX_TI_ALL), GEX_TI_ALL);
  CHECK(info.gex_srcrank == (gex_Rank_t)sender && info.gex_ep == endpoint && info.gex_is_req && !info.gex_is_long);
  const gex_AM_Entry_t *entry = info.gex_entry;
  CHECK(entry->gex_index == inspect && entry->gex_fnptr == (gex_AM_Fn_t)inspect_handler);
  CHECK(entry->gex_flags == MEDIUM_REQUEST && entry->gex_nargs == 1 && bytes == 0);
  CHECK(!strcmp(entry->gex_name, "inspect") && entry->gex_cdata == entry->gex_name);
  CHECK_EQUAL(gex_Token_MaxReplyMedium(token, GEX_EVENT_NOW, 0, 2),
              gex_AM_MaxReplyMedium(world, sender, GEX_EVENT_NOW, 0, 2));
  CHECK_EQUAL(gex_Token_MaxReplyLong(token, GEX_EVENT_NOW, 0, 2), gex_AM_MaxReplyLong(world, sender, GEX_EVENT_NOW, 0, 2));
  gex_AM_ReplyShort0(token, inspect_reply, 0);
}

CASE(handlers, tokens_describe_the_message) {
  gex_AM_RequestMedium1(world, next, inspect, NULL, 0, GEX_EVENT_NOW, 0, me);
  gex_AM_RequestMedium1(gex_TM_Pair(endpoint, 0), next, inspect, NULL, 0, GEX_EVENT_NOW, 0, me);
  await_count(&arrivals, 2);
}

static void note_index(gex_Token_t token, gex_AM_Arg_t index) {
  gex_Token_Info_t info;
  gex_Token_Info(token, &info, GEX_TI_ENTRY);
  CHECK_EQUAL(info.gex_entry->gex_index, index);
  count_one(&arrivals);
}

static gex_AM_Entry_t entry_at(gex_AM_Index_t index) {
  return (gex_AM_Entry_t){index, (gex_AM_Fn_t)note_index, SHORT_REQUEST, 1, NULL, NULL};
}

CASE(handlers, free_indices_are_given_from_the_top) {
  gex_AM_Entry_t table[] = {entry_at(0), entry_at(254), entry_at(0)};
  CHECK_OK(gex_EP_RegisterHandlers(endpoint, table, COUNT(table)));
  CHECK(table[0].gex_index == 255 && table[1].gex_index == 254 && table[2].gex_index == 253);
  memset(table, 0, sizeof table);
  barrier();
  for (int index = 253; index <= 255; index++) gex_AM_RequestShort1(world, next, index, 0, index);
  await_count(&arrivals, 3);
}

CASE(handlers, bad_tables_are_refused) {
  gex_AM_Entry_t taken = entry_at(inspect), reserved = entry_at(GEX_AM_INDEX_BASE - 1);
  gex_System_SetVerboseErrors(0);
  CHECK(gex_EP_RegisterHandlers(endpoint, &taken, 1) != GASNET_OK);
  CHECK(gex_EP_RegisterHandlers(endpoint, &reserved, 1) != GASNET_OK);
  gex_System_SetVerboseErrors(1);
}

/* Chapel registers its handlers with no barrier after. */
CASE(handlers, a_message_may_precede_its_handler) {
  gex_AM_Entry_t late = entry_at(240);
  if (me == 0) gex_AM_RequestShort1(world, next, 240, 0, 240);
  for (int i = 0; i < 20; i++) gasnet_AMPoll(), sleep_ms(1);
  CHECK_OK(gex_EP_RegisterHandlers(endpoint, &late, 1));
  if (previous == 0) await_count(&arrivals, 1);
}

static gex_HSL_t guard = GEX_HSL_INITIALIZER;
static int guarded_sum;

static void add_under_lock(int amount) {
  gex_HSL_Lock(&guard);
  guarded_sum += amount;
  gex_HSL_Unlock(&guard);
}

HANDLER(add_locked, SHORT_REQUEST, 1, UNUSED gex_Token_t token, gex_AM_Arg_t amount) {
  add_under_lock(amount);
  count_one(&arrivals);
}

CASE(locks, guard_data_shared_with_handlers) {
  for (int i = 0; i < 200; i++) {
    gex_AM_RequestShort1(world, next, add_locked, 0, 3);
    add_under_lock(1);
  }
  await_count(&arrivals, 200);
  CHECK_EQUAL(guarded_sum, 800);
}

#if GASNET_PAR
static void *try_lock(void *lock) {
  const int status = gex_HSL_Trylock((gex_HSL_t *)lock);
  if (status == GASNET_OK) gex_HSL_Unlock((gex_HSL_t *)lock);
  return (void *)(intptr_t)status;
}

static intptr_t try_from_another_thread(gex_HSL_t *lock) {
  pthread_t thread;
  void *status;
  CHECK_OK(pthread_create(&thread, NULL, try_lock, lock));
  CHECK_OK(pthread_join(thread, &status));
  return (intptr_t)status;
}

CASE(locks, exclude_other_threads) {
  gex_HSL_t lock;
  gex_HSL_Init(&lock);
  CHECK_OK(gex_HSL_Trylock(&lock));
  CHECK_EQUAL(try_from_another_thread(&lock), GASNET_ERR_NOT_READY);
  gex_HSL_Unlock(&lock);
  CHECK_OK(try_from_another_thread(&lock));
  gex_HSL_Destroy(&lock);
}
#endif
