// Single operations, repeated.
#include "bench.h"

// Makes the compiler assume that memory was read and changed, so that it cannot merge inlined transfers.
#define OPAQUE() __asm__ volatile("" ::: "memory")

static void expect_remote_stamp(size_t offset, long round) {
  char last;
  get(&last, job.partner, offset, 1);
  CHECK(last == (char)round);
}

// The source is stamped once: a store just before a wider load of it would stall, and be timed.
void puts_blocking(long n, size_t size) {
  stamp(job.window, size, n - 1);
  for (long i = 0; i < n; i++) {
    put(job.partner, 0, job.window, size);
    OPAQUE();
  }
  expect_remote_stamp(size - 1, n - 1);
}

void gets_blocking(long n, size_t size) {
  char last = (char)(n - 1);
  put(job.partner, size - 1, &last, 1);
  for (long i = 0; i < n; i++) {
    get(job.window, job.partner, 0, size);
    OPAQUE();
  }
  CHECK(job.window[size - 1] == last);
}

void put_flood(long n, size_t size) {
  stamp(job.window, size, n - 1);
  for (long i = 0; i < n; i++) {
    start_put(job.partner, i % FLOOD_SLOTS * size, job.window, size);
    OPAQUE();
  }
  finish_started();
  expect_remote_stamp((n - 1) % FLOOD_SLOTS * size + size - 1, n - 1);
}

// From a dense array into every eighth element of another.
void puts_strided(long n, size_t element) {
  struct strided shape = {element, STRIDED_PIECES, 8 * element, element};
  for (long round = 0; round < n; round++) {
    stamp(job.buffer, STRIDED_PIECES * element, round);
    put_strided(job.partner, job.buffer, shape);
  }
  expect_remote_stamp((STRIDED_PIECES - 1) * shape.to_stride + element - 1, n - 1);
}

// Few words into every eighth place, where the cost of the call outweighs the copy.
void puts_few_strided(long n, size_t pieces) {
  stamp(job.buffer, 8 * pieces, n - 1);
  for (long i = 0; i < n; i++) {
    put_strided(job.partner, job.buffer, (struct strided){8, pieces, 64, 8});
    OPAQUE();
  }
  expect_remote_stamp((pieces - 1) * 64 + 7, n - 1);
}

#ifndef OVER_MPI
void puts_few_vector(long n, size_t pieces) {
  gex_Memvec_t to[pieces], from = {job.buffer, 8 * pieces};
  for (size_t i = 0; i < pieces; i++) to[i] = (gex_Memvec_t){windows[job.partner] + 64 * i, 8};
  stamp(job.buffer, 8 * pieces, n - 1);
  for (long i = 0; i < n; i++) {
    gex_VIS_VectorPutBlocking(team, job.partner, pieces, to, 1, &from, 0);
    OPAQUE();
  }
  expect_remote_stamp((pieces - 1) * 64 + 7, n - 1);
}
#endif

void fetch_adds(long n, size_t unused) {
  (void)unused;
  uint64_t first = fetch_add(job.partner, 0);
  for (long i = 0; i < n; i++) CHECK(fetch_add(job.partner, 1) == first + i);
}

void add_flood(long n, size_t unused) {
  (void)unused;
  uint64_t first = fetch_add(job.partner, 0);
  for (long i = 0; i < n; i++) start_increment(job.partner);
  finish_started();
  CHECK(fetch_add(job.partner, 0) == first + n);
}

void barriers(long n, size_t unused) {
  (void)unused;
  for (long i = 0; i < n; i++) barrier();
}

void allreduces(long n, size_t size) {
  size_t count = size / 8;
  int64_t *terms = (int64_t *)job.buffer, *totals = terms + count, ranks = job.ranks;
  for (long round = 0; round < n; round++) {
    terms[count - 1] = round + job.rank;
    sum_over_ranks(totals, terms, count);
    CHECK(totals[count - 1] == ranks * round + ranks * (ranks - 1) / 2);
  }
}

static void broadcast_from(char *bytes, long n, size_t size) {
  for (long round = 0; round < n; round++) {
    if (job.rank == 0) stamp(bytes, size, round);
    broadcast(bytes, size);
    CHECK(is_stamped(bytes, size, round));
  }
}

void broadcasts(long n, size_t size) { broadcast_from(job.buffer, n, size); }
void window_broadcasts(long n, size_t size) { broadcast_from(job.window, n, size); }
