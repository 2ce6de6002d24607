// Usage: PROGRAM SECONDS NAME:PARAMETER...
// Prints "result NAME PARAMETER FIGURE FLOOR" for each, where the figure is "-" if the library cannot do it.
#include "bench.h"

#include <sched.h>

struct job job;

void fail(const char *file, int line, const char *condition) {
  fprintf(stderr, "benchmark: rank %d: %s:%d: a check failed: %s\n", job.rank, file, line, condition);
  leave(1);
}

// Which ranks a timed function is called on, and what limits its parameter.
enum kind { FIRST_RANK, ALL_RANKS, MESSAGES };

static const struct benchmark {
  const char *name;
  timed *timed;
  enum kind kind;
  size_t bytes_per_unit; // of the parameter
  gauge *gauge;
} benchmarks[] = {
    {"round_trip", round_trips, MESSAGES, 1, NULL},
    {"message_flood", message_flood, MESSAGES, 1, NULL},
#ifndef OVER_PAIR
    {"put", puts_blocking, FIRST_RANK, 1, NULL},
    {"get", gets_blocking, FIRST_RANK, 1, NULL},
    {"put_flood", put_flood, FIRST_RANK, FLOOD_SLOTS, NULL},
    {"put_strided", puts_strided, FIRST_RANK, 8 * STRIDED_PIECES, NULL},
    {"put_few_strided", puts_few_strided, FIRST_RANK, 64, NULL},
    {"fetch_add", fetch_adds, FIRST_RANK, 0, NULL},
    {"add_flood", add_flood, FIRST_RANK, 0, NULL},
    {"barrier", barriers, ALL_RANKS, 0, NULL},
    {"allreduce", allreduces, ALL_RANKS, 2, NULL},
    {"broadcast", broadcasts, ALL_RANKS, 1, NULL},
    {"broadcast_in_segment", window_broadcasts, ALL_RANKS, 1, NULL},
    {"random_access", random_access, ALL_RANKS, 1, NULL},
    {"halo", halo_exchange, ALL_RANKS, 0, NULL},
#ifndef OVER_MPI
    {"put_few_vector", puts_few_vector, FIRST_RANK, 64, NULL},
    {"thread_flood", thread_flood, ALL_RANKS, 0, NULL},
#endif
    {"idle_poll", NULL, ALL_RANKS, 0, idle_poll_ns},
    {"blocked_cpu", NULL, ALL_RANKS, 0, blocked_cpu_percent},
    {"memory", NULL, ALL_RANKS, 0, memory_mib},
    {"start_up", NULL, ALL_RANKS, 0, only_barrier},
#endif
};

static const struct benchmark *parse(const char *word, size_t *parameter) {
  char name[32];
  if (sscanf(word, "%31[^:]:%zu", name, parameter) == 2)
    for (size_t i = 0; i < sizeof benchmarks / sizeof *benchmarks; i++)
      if (!strcmp(name, benchmarks[i].name)) return &benchmarks[i];
  fprintf(stderr, "benchmark: '%s' is not NAME:PARAMETER with a known name\n", word);
  leave(2);
}

static size_t bytes_needed(const struct benchmark *benchmark, size_t parameter) {
  if (!strcmp(benchmark->name, "halo")) return 2 * (parameter + 2) * (parameter + 2) * sizeof(double);
  return benchmark->bytes_per_unit * parameter;
}

// Gives each rank of a host an equal share of the CPUs that it may use, if there are enough.
static int take_own_cpus(void) {
  cpu_set_t allowed, own;
  CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  int share = CPU_COUNT(&allowed) / job.host_ranks, seen = 0;
  if (share == 0) return 0;
  CPU_ZERO(&own);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &allowed) && seen++ / share == job.host_rank) CPU_SET(cpu, &own);
  CHECK(sched_setaffinity(0, sizeof own, &own) == 0);
  return 1;
}

// By rank 0's clock, on every rank.
static double seconds_for(const struct benchmark *benchmark, size_t parameter, long n) {
  barrier();
  double start = seconds_on(CLOCK_MONOTONIC);
  if (job.rank == 0 || benchmark->kind != FIRST_RANK) benchmark->timed(n, parameter);
  barrier();
  double took = seconds_on(CLOCK_MONOTONIC) - start;
  broadcast(&took, sizeof took);
  return took;
}

// Doubles the count until a batch lasts long enough twice: once, it may have met page faults or lost its CPU.
static double nanoseconds_each(const struct benchmark *benchmark, size_t parameter) {
  for (long n = 2;; n *= 2) {
    double first = seconds_for(benchmark, parameter, n);
    if (first < job.seconds && n < 1L << 30) continue;
    double second = seconds_for(benchmark, parameter, n);
    if (second >= job.seconds / 2 || n == 1L << 30) return (first < second ? first : second) * 1e9 / (double)n;
  }
}

// Measures again if the CPUs were moved meanwhile.
static double on_one_floor(const struct benchmark *benchmark, size_t parameter, double *floor) {
  for (int tries = 1;; tries++) {
    double before = floor_ns(), figure = nanoseconds_each(benchmark, parameter), after = floor_ns();
    *floor = (before + after) / 2;
    if ((before <= 1.3 * after && after <= 1.3 * before) || tries == 3) return figure;
  }
}

int main(int argc, char **argv) {
  join(&argc, &argv);
  CHECK(argc > 2 && job.ranks > 1);
  job.partner = job.ranks - 1;
  job.seconds = atof(argv[1]);
  int has_floor = take_own_cpus() && job.host_ranks == job.ranks;
  broadcast(&has_floor, sizeof has_floor);
  if (has_floor) open_floor();

  size_t parameter, bytes = 1 << 16;
  for (int i = 2; i < argc; i++) {
    const struct benchmark *benchmark = parse(argv[i], &parameter);
    while (bytes < bytes_needed(benchmark, parameter)) bytes *= 2;
  }
  open_window(bytes);
  CHECK((job.buffer = aligned_alloc(4096, bytes)));

  for (int i = 2; i < argc; i++) {
    const struct benchmark *benchmark = parse(argv[i], &parameter);
    char figure[32] = "-";
    double floor = 0;
    // Untouched memory is all one page, which would flatter a copy from it.
    memset(job.window, 0, bytes_needed(benchmark, parameter));
    memset(job.buffer, 0, bytes_needed(benchmark, parameter));
    if (benchmark->gauge)
      snprintf(figure, sizeof figure, "%g", benchmark->gauge());
    else if (benchmark->kind != MESSAGES || parameter <= longest_message())
      snprintf(figure, sizeof figure, "%g", on_one_floor(benchmark, parameter, &floor));
    if (job.rank == 0) printf("result %s %zu %s %g\n", benchmark->name, parameter, figure, floor);
    fflush(stdout);
  }
  barrier();
  leave(0);
}
