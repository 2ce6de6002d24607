/* Says for each rank's segment whether the kernel would write it to this rank's core file. */
#include <gasnetex.h>

static int is_dumped(uintptr_t address) {
  FILE *maps = fopen("/proc/self/smaps", "r");
  char line[4096];
  int is_inside = 0;
  for (uintptr_t start, end; fgets(line, sizeof line, maps);) {
    if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2) is_inside = start <= address && address < end;
    if (is_inside && !strncmp(line, "VmFlags:", 8)) return fclose(maps), !strstr(line, " dd");
  }
  gasnett_fatalerror("the segment is not mapped");
}

int main(void) {
  gex_TM_t world;
  gex_Segment_t segment;
  gex_Client_Init(NULL, NULL, &world, "DUMPED", NULL, NULL, 0);
  gex_Segment_Attach(&segment, world, 1 << 20);
  printf("rank %u dumps", gex_TM_QueryRank(world));
  for (gex_Rank_t rank = 0; rank < gex_TM_QuerySize(world); rank++) {
    void *here;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, rank, NULL, &here, NULL, 0));
    printf(" %d", is_dumped((uintptr_t)here));
  }
  printf("\n");
  fflush(stdout);
  gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
  return 0;
}
