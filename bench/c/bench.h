// The multi-rank benchmark. It is written once over a few operations, which one over_*.h supplies.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct job {
  int rank, ranks, host_rank, host_ranks;
  int partner;    // the last rank for rank 0, which is on another host when there are several
  char *window;   // memory that peers reach, by offset
  char *buffer;   // as much private memory
  double seconds; // the least length of a measurement
};
extern struct job job;

// `count` pieces of `element` bytes.
struct strided {
  size_t element, count;
  ptrdiff_t to_stride, from_stride;
};

_Noreturn void fail(const char *file, int line, const char *condition);
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

// Each library's .c file defines these.
void join(int *argc, char ***argv);
void open_window(size_t bytes);
_Noreturn void leave(int status);
size_t longest_message(void);
// Rank 0 sends `n` messages to its partner, which answers each of them or only the last. All ranks call.
void round_trips(long n, size_t size);
void message_flood(long n, size_t size);
// Every rank sends a few messages to every other, so that all connections and buffers are in use.
void greet_everyone(void);
// Rank 0 shares `n` messages among threads that also poll. GASNet only.
void thread_flood(long n, size_t threads);
// Makes waits sleep, where the library can.
void wait_politely(int politely);

#ifdef OVER_MPI
#include "over_mpi.h"
#elif defined OVER_PAIR
#include "over_pair.h"
#else
#include "over_gasnet.h"
#endif

enum { STRIDED_PIECES = 1024, FLOOD_SLOTS = 64 };

// Timed: each does `n` operations and checks what they moved.
typedef void timed(long n, size_t parameter);
timed puts_blocking, gets_blocking, put_flood, puts_strided, puts_few_strided, puts_few_vector, fetch_adds, add_flood;
timed barriers, allreduces, broadcasts, window_broadcasts, random_access, halo_exchange;

// Gauges: each returns its own figure on rank 0.
typedef double gauge(void);
gauge idle_poll_ns, blocked_cpu_percent, memory_mib, only_barrier;

// All ranks call. The floor is 0 unless it has been opened.
void open_floor(void);
double floor_ns(void);

static inline double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline void stamp(char *bytes, size_t size, long round) {
  if (size) bytes[0] = bytes[size - 1] = (char)round;
}

static inline int is_stamped(const char *bytes, size_t size, long round) {
  return !size || (bytes[0] == (char)round && bytes[size - 1] == (char)round);
}

enum { FILLER = 0x5a, GREETINGS = 4, GREETING_BYTES = 4000 };

// Reads every cache line, as a real receiver would.
static inline int is_filled(const char *bytes, size_t size) {
  int differences = 0;
  for (size_t at = 0; at < size; at += 64) differences |= bytes[at] ^ FILLER;
  return !differences;
}
