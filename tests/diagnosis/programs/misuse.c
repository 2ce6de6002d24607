/* Bad input. Makes the one wrong call that its argument names, on rank 0. */
#include <gasnetex.h>
#include <gasnet_coll.h>

static gex_TM_t world;
static gex_HSL_t first = GEX_HSL_INITIALIZER, second = GEX_HSL_INITIALIZER;
static const char *chosen;
static char *remote;
static uint64_t word;
static int has_run;
enum { MISBEHAVE = GEX_AM_INDEX_BASE, IGNORE };

#define MISUSE(name, ...) if (!strcmp(chosen, #name)) { __VA_ARGS__; }

static void ignore(gex_Token_t token) { (void)token; }

static void misbehave(gex_Token_t token) {
  MISUSE(put_in_handler, gex_RMA_PutBlocking(world, 1, remote, &word, 8, 0))
  MISUSE(request_in_handler, gex_AM_RequestShort0(world, 0, IGNORE, 0))
  MISUSE(wait_in_handler, gex_NBI_Wait(GEX_EC_ALL, 0))
  MISUSE(poll_in_handler, gasnet_AMPoll())
  MISUSE(block_in_handler, GASNET_BLOCKUNTIL(has_run))
  MISUSE(barrier_in_handler, gex_Coll_BarrierNB(world, 0))
  MISUSE(second_reply, gex_AM_ReplyShort0(token, IGNORE, 0); gex_AM_ReplyShort0(token, IGNORE, 0))
  MISUSE(return_with_lock, gex_HSL_Lock(&first))
  MISUSE(reply_with_lock, gex_HSL_Lock(&first); gex_AM_ReplyShort0(token, IGNORE, 0))
  has_run = 1;
}

static void misuse_locks(void) {
  MISUSE(init_twice, gex_HSL_Lock(&first); gex_HSL_Unlock(&first); gex_HSL_Init(&first))
  MISUSE(destroy_twice, gex_HSL_Destroy(&first); gex_HSL_Destroy(&first))
  MISUSE(destroy_held, gex_HSL_Lock(&first); gex_HSL_Destroy(&first))
  MISUSE(lock_destroyed, gex_HSL_Destroy(&first); gex_HSL_Lock(&first))
  MISUSE(unlock_free, gex_HSL_Unlock(&first))
  MISUSE(unlock_out_of_order, gex_HSL_Lock(&first); gex_HSL_Lock(&second); gex_HSL_Unlock(&first))
  MISUSE(lock_twice, gex_HSL_Lock(&first); gex_HSL_Lock(&second); gex_HSL_Lock(&first))
  MISUSE(trylock_twice, gex_HSL_Trylock(&first); gex_HSL_Trylock(&first))
  MISUSE(poll_with_lock, gex_HSL_Lock(&first); gasnet_AMPoll())
  MISUSE(request_with_lock, gex_HSL_Lock(&first); gex_AM_RequestShort0(world, 0, IGNORE, 0))
  MISUSE(hold_lock, gex_HSL_Lock(&first); usleep(1100000); gex_HSL_Unlock(&first))
  MISUSE(hold_trylock, gex_HSL_Trylock(&first); usleep(1100000); gex_HSL_Unlock(&first))
}

/* An event that is not complete when it is made. */
static gex_Event_t pending_event(void) {
  gex_Event_t event = GEX_EVENT_INVALID;
  while (event == GEX_EVENT_INVALID) event = gex_RMA_GetNB(world, &word, 1, remote, 8, 0);
  return event;
}

static void misuse_events(void) {
  gex_Event_t events[2];
  MISUSE(wait_twice, events[0] = pending_event(); gex_Event_Wait(events[0]); gex_Event_Wait(events[0]))
  MISUSE(test_reused, events[0] = pending_event(); gex_Event_Wait(events[0]); pending_event(); gex_Event_Test(events[0]))
  MISUSE(listed_twice, events[0] = events[1] = pending_event(); gex_Event_WaitAll(events, 2, 0))
  MISUSE(leaf_after_root, events[0] = pending_event(); events[1] = gex_Event_QueryLeaf(events[0], GEX_EC_GET);
         gex_Event_Wait(events[0]); gex_Event_Wait(events[1]))
}

static void misuse_others(void) {
  MISUSE(put_outside, gex_RMA_PutBlocking(world, 1, remote + GASNET_PAGESIZE - 4, &word, 8, 0))
  MISUSE(get_outside, gex_RMA_GetBlocking(world, &word, 1, remote + GASNET_PAGESIZE - 4, 8, 0))
  MISUSE(long_outside, gex_AM_RequestLong0(world, 1, IGNORE, &word, 8, remote + GASNET_PAGESIZE - 4, GEX_EVENT_NOW, 0))
  MISUSE(argument_count, gex_AM_RequestShort2(world, 0, IGNORE, 0, 1, 2))
  MISUSE(wrong_kind, gex_AM_RequestMedium0(world, 0, IGNORE, &word, 8, GEX_EVENT_NOW, 0))
  /* The other rank is in a barrier. */
  MISUSE(collectives_differ, gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, &word, &word, 8, 0)))
  MISUSE(roots_differ, gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, &word, &word, 8, 0)))
}

int main(int argc, char **argv) {
  gex_AM_Entry_t handlers[] = {
      {MISBEHAVE, misbehave, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0, NULL, "misbehave"},
      {IGNORE, ignore, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQREP, 0, NULL, "ignore"},
  };
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  gex_Client_Init(&client, &endpoint, &world, "misuse", &argc, &argv, 0);
  chosen = argv[1];
  gex_EP_RegisterHandlers(endpoint, handlers, 2);
  gex_Segment_Attach(&segment, world, GASNET_PAGESIZE);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, 1, (void **)&remote, NULL, NULL, 0));
  if (gex_TM_QueryRank(world) == 0) {
    misuse_locks();
    misuse_events();
    misuse_others();
    gex_AM_RequestShort0(world, 0, MISBEHAVE, 0);
    GASNET_BLOCKUNTIL(has_run);
  } else {
    MISUSE(roots_differ, gex_Event_Wait(gex_Coll_BroadcastNB(world, 1, &word, &word, 8, 0)))
  }
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  gasnet_exit(0);
}
