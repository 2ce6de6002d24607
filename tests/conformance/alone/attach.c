/* attach BYTES [maps]: attaches a segment, and prints the process's mappings if asked.
 * attach cap: prints the largest segment on offer, whose default CLIENT_CAP lowers.
 * attach scratch: prints the scratch size that a team is recommended. */
#include <gasnetex.h>

#ifdef CLIENT_CAP
const char *gasnet_max_segsize_str = CLIENT_CAP;
#endif

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  gex_Segment_t segment;
  if (gex_Client_Init(&client, &endpoint, &team, "attach", &argc, &argv, 0)) return 1;
  if (!strcmp(argv[1], "cap")) printf("cap %" PRIuPTR "\n", gasnet_getMaxLocalSegmentSize());
  else if (!strcmp(argv[1], "scratch"))
    printf("scratch %zu\n", gex_TM_Split(&team, team, 0, 0, NULL, 0, GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED));
  else if (gex_Segment_Attach(&segment, team, strtoull(argv[1], NULL, 0))) gasnet_exit(1);
  FILE *maps = argc > 2 ? fopen("/proc/self/maps", "r") : NULL;
  for (int letter; maps && (letter = getc(maps)) != EOF;) putchar(letter);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  gasnet_exit(0);
}
