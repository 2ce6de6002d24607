/* Prints what the headers say of the machine, after the library has agreed to a segment of one of their pages. */
#include <gasnetex.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t world;
  gex_Segment_t segment;
  if (gex_Client_Init(&client, &endpoint, &world, "platform", &argc, &argv, 0) != GASNET_OK) return 1;
  if (gex_Segment_Attach(&segment, world, GASNET_PAGESIZE) != GASNET_OK) return 1;
  printf("%s: pages of %ld in %d, lines of %d\n", GASNETT_SYSTEM_TUPLE, sysconf(_SC_PAGESIZE), GASNET_PAGESIZE,
         GASNETT_CACHE_LINE_BYTES);
  gasnet_exit(gex_Segment_QuerySize(segment) != GASNET_PAGESIZE);
}
