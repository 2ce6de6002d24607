/* Puts and gets on a neighbor's heap, in everything mode: neighbor_memory stopped|fitful|denied */
#include "job.h"

#include "deny.h"

#include <signal.h>

enum { WORDS = 1 << 17, ROUNDS = 20000 };
static struct { long *words; pid_t pid; } target;
static volatile int is_finished;

static void on_finish(gex_Token_t token) {
  (void)token;
  is_finished = 1;
}

static void put_and_get_back(size_t count, long value) {
  static long out[WORDS], back[WORDS];
  for (size_t i = 0; i < count; i++) out[i] = value + (long)i;
  gex_RMA_PutBlocking(team, 1, target.words, out, count * sizeof *out, 0);
  gex_Event_Wait(gex_RMA_GetNB(team, back, 1, target.words, count * sizeof *out, 0));
  REQUIRE(memcmp(out, back, count * sizeof *out) == 0);
}

static void each_size(long value) {
  for (size_t count = WORDS; count > 0; count /= 2) put_and_get_back(count, value);
}

int main(int argc, char **argv) {
  join(&argc, &argv);
  gex_AM_Entry_t handler = {0, on_finish, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "finish"};
  REQUIRE(gex_EP_RegisterHandlers(endpoint, &handler, 1) == GASNET_OK);
  target.words = calloc(WORDS, sizeof(long)), target.pid = getpid();
  gex_Event_Wait(gex_Coll_BroadcastNB(team, 1, &target, &target, sizeof target, 0));
  barrier();
  if (rank == 0) {
    if (!strcmp(argv[1], "stopped")) REQUIRE(kill(target.pid, SIGSTOP) == 0);
    if (!strcmp(argv[1], "denied"))
      put_and_get_back(1, 1), deny(SYS_process_vm_writev, EPERM), deny(SYS_process_vm_readv, EPERM);
    each_size(2);
    /* A put whose message was overtaken by the kernel's copy must not be carried out later. */
    for (long round = 0; round < ROUNDS && !strcmp(argv[1], "fitful"); round++) put_and_get_back(1, round);
    put_and_get_back(1, -7);
    REQUIRE(kill(target.pid, SIGCONT) == 0);
    gex_AM_RequestShort0(team, 1, handler.gex_index, 0);
  }
  for (unsigned turn = 0; rank == 1 && !is_finished; turn++) {
    gasnet_AMPoll();
    for (volatile unsigned work = 0; work < turn % 64 * 100; work++) {}
  }
  barrier();
  if (rank == 1) REQUIRE(target.words[0] == -7 && target.words[WORDS - 1] == 2 + WORDS - 1);
  barrier();
  printf("rank %u finished\n", rank);
  return 0;
}
