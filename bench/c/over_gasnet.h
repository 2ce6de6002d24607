// The benchmark's operations over the public GASNet-EX API. They are inline, so that they add nothing to a figure.
#pragma once
#include <gasnetex.h>

#include <gasnet_coll.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

extern gex_TM_t team;
extern gex_AD_t sums, toggles;
extern char **windows;

static inline void put(int rank, size_t offset, void *from, size_t size) {
  gex_RMA_PutBlocking(team, rank, windows[rank] + offset, from, size, 0);
}
static inline void get(void *to, int rank, size_t offset, size_t size) {
  gex_RMA_GetBlocking(team, to, rank, windows[rank] + offset, size, 0);
}
static inline void put_strided(int rank, void *from, struct strided shape) {
  gex_VIS_StridedPutBlocking(team, rank, windows[rank], &shape.to_stride, from, &shape.from_stride, shape.element,
                             &shape.count, 1, 0);
}
static inline uint64_t fetch_add(int rank, uint64_t amount) {
  uint64_t before;
  gex_Event_Wait(gex_AD_OpNB_U64(sums, &before, rank, windows[rank], GEX_OP_FADD, amount, 0, 0));
  return before;
}

static inline void start_put(int rank, size_t offset, void *from, size_t size) {
  gex_RMA_PutNBI(team, rank, windows[rank] + offset, from, size, GEX_EVENT_DEFER, 0);
}
static inline void start_increment(int rank) {
  gex_AD_OpNBI_U64(sums, NULL, rank, windows[rank], GEX_OP_ADD, 1, 0, 0);
}
static inline void start_xor(int rank, size_t offset, const uint64_t *bits) {
  gex_AD_OpNBI_U64(toggles, NULL, rank, windows[rank] + offset, GEX_OP_XOR, *bits, 0, 0);
}
static inline void finish_started(void) { gex_NBI_Wait(GEX_EC_PUT | GEX_EC_RMW, 0); }

static inline void poll_once(void) { CHECK(gasnet_AMPoll() == GASNET_OK); }
static inline void barrier(void) { gex_Event_Wait(gex_Coll_BarrierNB(team, 0)); }
static inline void broadcast(void *bytes, size_t size) {
  gex_Event_Wait(gex_Coll_BroadcastNB(team, 0, bytes, bytes, size, 0));
}
static inline void sum_over_ranks(int64_t *to, const int64_t *from, size_t count) {
  gex_Event_Wait(gex_Coll_ReduceToAllNB(team, to, from, GEX_DT_I64, 8, count, GEX_OP_ADD, NULL, NULL, 0));
}

// Every rank copies part of its window into `next`'s, and so receives from `previous`.
static inline void start_shift(int next, int previous, size_t to, size_t from, struct strided shape) {
  (void)previous;
  gex_VIS_StridedPutNBI(team, next, windows[next] + to, &shape.to_stride, job.window + from, &shape.from_stride,
                        shape.element, &shape.count, 1, 0);
}
static inline void finish_shifts(void) {
  finish_started();
  barrier();
}
