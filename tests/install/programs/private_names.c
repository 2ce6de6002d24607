/* The original's private names that public clients use. */
#include <gasnet.h>
#include <gasnet_coll.h>
#include <portable_inttypes.h>
#include <portable_platform.h>

int main(int argc, char **argv) {
  gasnet_init(&argc, &argv);
  gasnet_attach(NULL, 0, GASNET_PAGESIZE, 0);
  int word = 7 + gasneti_mynode;
  gasnet_coll_broadcast(gasnete_coll_team_all, &word, 1, &word, sizeof word, GASNET_COLL_DST_IN_SEGMENT);
  gasneti_assert_always(word == 8 && gasnetc_AMPoll() == GASNET_OK);
  gasnet_coll_handle_t handle = gasnet_coll_broadcast_nb(GASNET_TEAM_ALL, &word, 0, &argc, sizeof word, 0);
  while (gasnet_coll_try_sync(handle) != GASNET_OK) gasneti_sched_yield();
  gasneti_assert_always(word == argc && gasnet_try_syncnb_nopoll(GASNET_INVALID_HANDLE) == GASNET_OK);
  gasneti_assert_always(!strcmp(gasneti_gethostname(), gasnett_gethostname()));
  gasnet_coll_barrier_notify(GASNET_TEAM_ALL, 5, 0);
  while (gasnet_coll_barrier_try(GASNET_TEAM_ALL, 5, 0) == GASNET_ERR_NOT_READY) gasneti_AMPoll();
  if (gasneti_mynode == 0) gasneti_fatalerror("all %d ranks came this far", (int)gasneti_nodes);
  return gasnet_barrier(0, 0);
}
