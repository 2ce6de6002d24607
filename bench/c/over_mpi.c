// Start-up and two-sided messages over MPI.
#include "bench.h"

#include <limits.h>
#include <unistd.h>

MPI_Win window;

void join(int *argc, char ***argv) {
  MPI_Comm host;
  MPI_Init(argc, argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
  // By name, since an MPI that is told to use the network may say that no rank shares its host.
  char name[256] = "";
  unsigned color = 0;
  gethostname(name, sizeof name - 1);
  for (const char *letter = name; *letter; letter++) color = 31 * color + (unsigned char)*letter;
  MPI_Comm_split(MPI_COMM_WORLD, color & INT_MAX, 0, &host);
  MPI_Comm_rank(host, &job.host_rank);
  MPI_Comm_size(host, &job.host_ranks);
  MPI_Comm_free(&host);
}

void open_window(size_t bytes) {
#ifdef OVER_NETWORK
  // Memory that MPI allocates is shared within a host, whatever transport was chosen.
  CHECK((job.window = aligned_alloc(4096, bytes)));
  MPI_Win_create(job.window, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
#else
  MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &job.window, &window);
#endif
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
}

void leave(int status) {
  if (status) MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  MPI_Finalize();
  exit(status);
}

size_t longest_message(void) { return INT_MAX; }

// MPI has no call that chooses how to wait.
void wait_politely(int politely) { (void)politely; }

static void send_to(int rank, size_t size) { MPI_Send(job.buffer, size, MPI_BYTE, rank, 0, MPI_COMM_WORLD); }
static void receive_from(int rank, size_t size) {
  MPI_Recv(job.window, size, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void round_trips(long n, size_t size) {
  for (long round = 0; round < n && job.rank == 0; round++) {
    stamp(job.buffer, size, round);
    send_to(job.partner, size);
    receive_from(job.partner, size);
    CHECK(is_stamped(job.window, size, round));
  }
  for (long round = 0; round < n && job.rank == job.partner; round++) {
    receive_from(0, size);
    MPI_Send(job.window, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }
}

void message_flood(long n, size_t size) {
  memset(job.buffer, FILLER, size);
  for (long i = 0; i < n && job.rank == 0; i++) send_to(job.partner, size);
  for (long i = 0; i < n && job.rank == job.partner; i++) {
    receive_from(0, size);
    CHECK(is_filled(job.window, size));
  }
}

void greet_everyone(void) {
  for (int ahead = 1; ahead < job.ranks; ahead++)
    for (int i = 0; i < GREETINGS; i++)
      MPI_Sendrecv(job.buffer, GREETING_BYTES, MPI_BYTE, (job.rank + ahead) % job.ranks, 0, job.window, GREETING_BYTES,
                   MPI_BYTE, (job.rank + job.ranks - ahead) % job.ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  barrier();
}

MPI_Datatype vector_of(struct strided shape, ptrdiff_t stride) {
  enum { KEPT = 4 };
  static struct { size_t element, count; ptrdiff_t stride; MPI_Datatype type; } kept[KEPT];
  static unsigned made;
  for (int i = 0; i < KEPT; i++)
    if (kept[i].element == shape.element && kept[i].count == shape.count && kept[i].stride == stride)
      return kept[i].type;
  unsigned i = made++ % KEPT;
  if (kept[i].count) MPI_Type_free(&kept[i].type);
  kept[i].element = shape.element, kept[i].count = shape.count, kept[i].stride = stride;
  MPI_Type_create_hvector(shape.count, shape.element, stride, MPI_BYTE, &kept[i].type);
  MPI_Type_commit(&kept[i].type);
  return kept[i].type;
}

static MPI_Request shifts[8];
static int pending;

void start_shift(int next, int previous, size_t to, size_t from, struct strided shape) {
  int tag = pending;
  MPI_Irecv(job.window + to, 1, vector_of(shape, shape.to_stride), previous, tag, MPI_COMM_WORLD, &shifts[pending++]);
  MPI_Isend(job.window + from, 1, vector_of(shape, shape.from_stride), next, tag, MPI_COMM_WORLD, &shifts[pending++]);
}

void finish_shifts(void) {
  MPI_Waitall(pending, shifts, MPI_STATUSES_IGNORE);
  pending = 0;
}
