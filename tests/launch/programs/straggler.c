/* Rank 0 ends with status 0 while rank 1 is busy: straggler WAY WORK
 * WAY is return or gasnet_exit. Rank 2 waits for a message that rank 1 sends when its work is done. */
#include "job.h"

static volatile int has_heard;

static void hear(gex_Token_t token) {
  (void)token;
  has_heard = 1;
}

static void print_lines(FILE *stream) {
  for (int line = 0; line < 5000; line++) fprintf(stream, "line %04d %040d\n", line, 0);
}

int main(int argc, char **argv) {
  const char *work = argv[2];
  join(&argc, &argv);
  gex_AM_Entry_t handler = {0, hear, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "hear"};
  REQUIRE(gex_EP_RegisterHandlers(endpoint, &handler, 1) == GASNET_OK);
  barrier();
  if (rank == 0 && !strcmp(argv[1], "gasnet_exit")) gasnet_exit(0);
  if (rank == 0) return 0;
  if (!strcmp(work, "barrier")) barrier();
  while (!strcmp(work, "poll")) gasnet_AMPoll();
  while (!strcmp(work, "flood")) gex_AM_RequestShort0(team, 3 - rank, handler.gex_index, 0);
  if (rank == 2) {
    GASNET_BLOCKUNTIL(has_heard);
    return 0;
  }
  if (!strcmp(work, "lines")) print_lines(stdout);
  if (!strcmp(work, "results")) sleep(4), puts("results");
  gex_AM_RequestShort0(team, 2, handler.gex_index, 0);
  return 0;
}
