/* Puts to the next rank, waiting for none of them, until something ends the job. "running" shows that it has begun. */
#include "job.h"

int main(int argc, char **argv) {
  join(&argc, &argv);
  attach();
  pass_round(0);
  REQUIRE(fopen("running", "w"));
  gex_Rank_t next = (rank + 1) % size;
  for (int *word = segment_of(next);; usleep(10000)) {
    gex_RMA_PutNBIVal(team, next, word, 1, sizeof *word, 0);
    gasnet_AMPoll();
  }
}
