/* Transfers from and to memory that an adapter is apt to get wrong. The argument is the segment's size in MiB. */
#include <gasnetex.h>

#include <gasnet_coll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define CHECK(condition) ((condition) ? (void)0 : gasnett_fatalerror("line %d: %s is false", __LINE__, #condition))

/* Beyond what is copied through bounce buffers. */
enum { SIZE = 200000, ARRIVED = GEX_AM_INDEX_BASE };

static const char constant[SIZE] = {1, 2, 3, [SIZE / 2] = 4, [SIZE - 1] = 5};
static gex_TM_t team;
static gex_Rank_t next;
static char *here, *there;
static volatile int arrivals;

static void barrier(void) { gex_Event_Wait(gex_Coll_BarrierNB(team, 0)); }

static void arrived(gex_Token_t token, void *payload, size_t size) {
  (void)token;
  CHECK(!memcmp(payload, constant, size));
  arrivals++;
}

static int is_all(const char *bytes, char value) { return bytes[0] == value && !memcmp(bytes, bytes + 1, SIZE - 1); }

static void from_read_only_memory(void) {
  gex_RMA_PutBlocking(team, next, there, (void *)constant, SIZE, 0);
  gex_AM_RequestLong0(team, next, ARRIVED, (void *)constant, SIZE, there + SIZE, GEX_EVENT_NOW, 0);
  GASNET_BLOCKUNTIL(arrivals == 1);
  barrier();
  CHECK(!memcmp(here, constant, SIZE));
  barrier();
}

/* The address stays and the pages change, so a remembered registration would move the old bytes. */
static void from_memory_mapped_again(void) {
  char *pages = NULL;
  for (char round = 1; round < 4; round++) {
    if (pages) CHECK(!munmap(pages, 2 * SIZE));
    pages = mmap(pages, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    memset(pages, round, SIZE);
    gex_RMA_PutBlocking(team, next, there, pages, SIZE, 0);
    gex_RMA_GetBlocking(team, pages + SIZE, next, there, SIZE, 0);
    CHECK(is_all(pages + SIZE, round));
  }
}

static void after_children(void) {
  char *heap = malloc(SIZE), line[8];
  fflush(NULL);
  pid_t child = fork();
  if (!child) exit(0);
  FILE *output = popen("echo child", "r");
  memset(here + SIZE, 9, SIZE);
  gex_RMA_PutBlocking(team, next, there, here + SIZE, SIZE, 0);
  gex_RMA_GetBlocking(team, heap, next, there, SIZE, 0);
  CHECK(is_all(heap, 9));
  int status;
  CHECK(fgets(line, sizeof line, output) && !pclose(output) && waitpid(child, &status, 0) == child && !status);
}

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Segment_t segment;
  gex_AM_Entry_t handler = {ARRIVED, (gex_AM_Fn_t)arrived, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_LONG, 0, NULL, NULL};
  /* As Chapel does. */
  setenv("GASNET_RCV_THREAD", "1", 0);
  CHECK(!gex_Client_Init(&client, &endpoint, &team, "MEMORY", &argc, &argv, 0));
  CHECK(!gex_EP_RegisterHandlers(endpoint, &handler, 1));
  CHECK(!gex_Segment_Attach(&segment, team, (size_t)atoi(argv[1]) << 20));
  next = (gex_TM_QueryRank(team) + 1) % gex_TM_QuerySize(team);
  here = gex_Segment_QueryAddr(segment);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, next, (void **)&there, NULL, NULL, 0));
  from_read_only_memory();
  from_memory_mapped_again();
  after_children();
  barrier();
  if (!gex_TM_QueryRank(team)) puts("all bytes are right");
  gasnet_exit(0);
}
