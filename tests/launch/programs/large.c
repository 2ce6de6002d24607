/* A job of hundreds of ranks: large OPEN_FILES MOST_OPENED. Checks what a rank holds after init, then teams. */
#include "job.h"

#include <fcntl.h>
#include <sys/resource.h>

static int count_open(int limit) {
  int count = 0;
  for (int descriptor = 0; descriptor < limit; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

static void check_resources(int limit, int most_open) {
  struct rlimit files;
  REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max == (rlim_t)limit);
  REQUIRE(count_open(limit) <= most_open);
  int tables = 0;
  char line[512];
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) tables += strstr(line, "gasnet-table") != NULL;
  fclose(maps);
  REQUIRE(tables > 0);
}

/* The team has every `step`-th job rank, from `last` down. */
static void check_team(gex_TM_t made, gex_Rank_t last, gex_Rank_t step) {
  gex_Rank_t members = last / step + 1;
  uint64_t mine = rank, sum, expected = 0;
  REQUIRE(gex_TM_QuerySize(made) == members && gex_TM_QueryRank(made) == (last - rank) / step);
  for (gex_Rank_t member = 0; member < members; member++) {
    REQUIRE(gex_TM_TranslateRankToJobrank(made, member) == last - member * step);
    REQUIRE(gex_TM_TranslateJobrankToRank(made, last - member * step) == member);
    expected += last - member * step;
  }
  REQUIRE(gex_TM_TranslateJobrankToRank(made, last - 1) == GEX_RANK_INVALID);
  gex_Event_Wait(gex_Coll_ReduceToAllNB(made, &sum, &mine, GEX_DT_U64, 8, 1, GEX_OP_ADD, NULL, NULL, 0));
  REQUIRE(sum == expected);
}

int main(int argc, char **argv) {
  /* Hydra leaves a rank many descriptors of its own. */
  int inherited = count_open(atoi(argv[1]));
  join(&argc, &argv);
  gasnet_set_waitmode(GASNET_WAIT_BLOCK);
  check_resources(atoi(argv[1]), inherited + atoi(argv[2]));
  attach();
  for (gex_Rank_t owner = 0; owner < size; owner++) REQUIRE(segment_of(owner));
  pass_round(100);

  gex_TM_t made;
  gex_Rank_t last = rank + (size - 1 - rank) / 3 * 3;
  int joins = rank % 3 != 2;
  gex_TM_Split(joins ? &made : NULL, team, (int)(rank % 3), -(int)rank, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
  if (joins) check_team(made, last, 3);

  last = rank + (size - 1 - rank) / 64 * 64;
  gex_EP_Location_t *list = calloc(size, sizeof *list);
  for (gex_Rank_t member = 0; member <= last / 64; member++) list[member].gex_rank = last - member * 64;
  gex_TM_Create(&made, 1, team, list, last / 64 + 1, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
  check_team(made, last, 64);
  barrier();
  introduce();
  return 0;
}
