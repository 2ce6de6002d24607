/* Children of a rank end without harm to the job or to its segment. */
#include "job.h"

#include <sys/wait.h>

int main(int argc, char **argv) {
  join(&argc, &argv);
  attach();
  pass_round(100);

  char word[8];
  FILE *pipe = popen("echo child", "r");
  REQUIRE(pipe && fgets(word, sizeof word, pipe) && !strcmp(word, "child\n") && pclose(pipe) == 0);
  int status;
  pid_t child = fork();
  if (child == 0) exit(0);
  /* Written while the child may still share the page. */
  segment_of(rank)[1] = 7000 + (int)rank;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  barrier();

  gex_Rank_t next = (rank + 1) % size;
  int value = 0;
  gex_RMA_GetBlocking(team, &value, next, segment_of(next) + 1, sizeof value, 0);
  REQUIRE(value == 7000 + (int)next);
  pass_round(200);
  introduce();
  return 0;
}
