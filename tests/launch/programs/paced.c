/* Two ranks send each other Shorts at a steady pace. The file "running" shows that they have begun.
 *   paced one-way   24 each, twice a second, then polls until the file "finish" exists and says how many ran
 *   paced exit, paced gasnet_exit
 *                   only rank 0 sends, once more after "finish", and ends so with no barrier; rank 1 is told to quit
 *   paced replies   without end, each waiting for its reply
 *   paced compute SECONDS, paced stop SECONDS
 *                   rank 1 stays away that long while rank 0 sends it more than the network holds */
#include <signal.h>

#include "job.h"

enum { COUNT_INDEX = 200, ASK_INDEX, BULK_INDEX, ONE_WAY = 24, BULK = 400 };
static volatile int handled;

static void count(gex_Token_t token) { (void)token, handled++; }
static void ask(gex_Token_t token) { gex_AM_ReplyShort0(token, COUNT_INDEX, 0); }
static void take_bulk(gex_Token_t token, void *data, size_t bytes) { (void)data, (void)bytes, ask(token); }

static void poll_for(int milliseconds) {
  for (; milliseconds > 0; milliseconds -= 5) gasnet_AMPoll(), usleep(5000);
}

static void one_way(void) {
  for (int sent = 0; sent < ONE_WAY; sent++) gex_AM_RequestShort0(team, !rank, COUNT_INDEX, 0), poll_for(500);
  while (access("finish", F_OK)) poll_for(5);
  barrier();
  printf("rank %u ran %d\n", rank, handled);
}

static void exit_on_signal(int signal) { (void)signal, gasnet_exit(0); }

static void end_without_barrier(void (*end)(int)) {
  if (rank == 1) {
    if (end != exit) signal(SIGQUIT, exit_on_signal);
    GASNET_BLOCKUNTIL(handled == ONE_WAY + 1);
    puts("all arrived");
    for (;;) poll_for(5);
  }
  for (int sent = 0; sent < ONE_WAY; sent++) gex_AM_RequestShort0(team, 1, COUNT_INDEX, 0), poll_for(500);
  while (access("finish", F_OK)) poll_for(5);
  /* Once the connection is made again, this shows rank 1 the gap. */
  gex_AM_RequestShort0(team, 1, COUNT_INDEX, 0), poll_for(6000);
  end(0);
}

static void replies(void) {
  for (int sent = 1;; sent++) {
    gex_AM_RequestShort0(team, !rank, ASK_INDEX, 0);
    GASNET_BLOCKUNTIL(handled == sent);
    poll_for(50);
  }
}

static void stay_away(int stop, const char *seconds) {
  static char data[60000];
  if (rank == 0) {
    for (int sent = 0; sent < BULK; sent++) gex_AM_RequestMedium0(team, 1, BULK_INDEX, data, sizeof data, GEX_EVENT_NOW, 0);
    GASNET_BLOCKUNTIL(handled == BULK);
    printf("%d answered\n", handled);
    return;
  }
  /* A stopped process cannot resume itself. */
  char script[128];
  if (stop) snprintf(script, sizeof script, "kill -STOP $PPID; sleep %s; kill -CONT $PPID", seconds);
  else snprintf(script, sizeof script, "sleep %s", seconds);
  REQUIRE(system(script) == 0);
}

int main(int argc, char **argv) {
  gex_AM_Entry_t handlers[] = {
      {COUNT_INDEX, (gex_AM_Fn_t)count, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQREP, 0, NULL, "count"},
      {ASK_INDEX, (gex_AM_Fn_t)ask, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0, NULL, "ask"},
      {BULK_INDEX, (gex_AM_Fn_t)take_bulk, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST, 0, NULL, "take_bulk"},
  };
  join(&argc, &argv);
  REQUIRE(size == 2 && argc > 1 && gex_EP_RegisterHandlers(endpoint, handlers, 3) == GASNET_OK);
  gasnet_set_waitmode(GASNET_WAIT_BLOCK);
  barrier();
  REQUIRE(fopen("running", "w"));
  if (!strcmp(argv[1], "one-way")) one_way();
  else if (!strcmp(argv[1], "exit")) end_without_barrier(exit);
  else if (!strcmp(argv[1], "gasnet_exit")) end_without_barrier(gasnet_exit);
  else if (!strcmp(argv[1], "replies")) replies();
  else stay_away(!strcmp(argv[1], "stop"), argv[2]);
  barrier();
  return 0;
}
