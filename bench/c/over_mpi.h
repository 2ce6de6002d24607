// The benchmark's operations over MPI: passive-target RMA, and two-sided messages for the halo.
#pragma once
#include <mpi.h>

extern MPI_Win window;

// The datatype of one side of a shape. Recent ones are kept, as an application would keep them.
MPI_Datatype vector_of(struct strided shape, ptrdiff_t stride);

static inline void start_put(int rank, size_t offset, void *from, size_t size) {
  MPI_Put(from, size, MPI_BYTE, rank, offset, size, MPI_BYTE, window);
}
static inline void start_xor(int rank, size_t offset, const uint64_t *bits) {
  MPI_Accumulate(bits, 1, MPI_UINT64_T, rank, offset, 1, MPI_UINT64_T, MPI_BXOR, window);
}
static inline void start_increment(int rank) {
  static const uint64_t one = 1;
  MPI_Accumulate(&one, 1, MPI_UINT64_T, rank, 0, 1, MPI_UINT64_T, MPI_SUM, window);
}
static inline void finish_started(void) { MPI_Win_flush_all(window); }

static inline void put(int rank, size_t offset, void *from, size_t size) {
  start_put(rank, offset, from, size);
  MPI_Win_flush(rank, window);
}
static inline void get(void *to, int rank, size_t offset, size_t size) {
  MPI_Get(to, size, MPI_BYTE, rank, offset, size, MPI_BYTE, window);
  MPI_Win_flush(rank, window);
}
static inline void put_strided(int rank, void *from, struct strided shape) {
  MPI_Put(from, 1, vector_of(shape, shape.from_stride), rank, 0, 1, vector_of(shape, shape.to_stride), window);
  MPI_Win_flush(rank, window);
}
static inline uint64_t fetch_add(int rank, uint64_t amount) {
  uint64_t before;
  MPI_Fetch_and_op(&amount, &before, MPI_UINT64_T, rank, 0, MPI_SUM, window);
  MPI_Win_flush(rank, window);
  return before;
}

static inline void poll_once(void) {
  int found;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}
static inline void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static inline void broadcast(void *bytes, size_t size) { MPI_Bcast(bytes, size, MPI_BYTE, 0, MPI_COMM_WORLD); }
static inline void sum_over_ranks(int64_t *to, const int64_t *from, size_t count) {
  MPI_Allreduce(from, to, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
}

void start_shift(int next, int previous, size_t to, size_t from, struct strided shape);
void finish_shifts(void);
