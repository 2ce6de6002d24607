/* One function for each path that the headers inline. It is disassembled, and never run. */
#include <gasnet_ratomic.h>

void put(gex_TM_t tm, void *to, uint64_t value) { gex_RMA_PutBlocking(tm, 1, to, &value, 8, 0); }
void put_nb(gex_TM_t tm, void *to, uint64_t value) { gex_Event_Wait(gex_RMA_PutNBVal(tm, 1, to, value, 8, 0)); }
void put_nbi(gex_TM_t tm, void *to, uint64_t value) { gex_RMA_PutNBIVal(tm, 1, to, value, 8, 0); }
void put_block(gex_TM_t tm, void *to, void *from) { gex_RMA_PutBlocking(tm, 1, to, from, 10000, 0); }
uint64_t get(gex_TM_t tm, void *from) { return gex_RMA_GetBlockingVal(tm, 1, from, 8, 0); }
void get_nb(gex_TM_t tm, void *to, void *from) { gex_Event_Wait(gex_RMA_GetNB(tm, to, 1, from, 10000, 0)); }
void get_nbi(gex_TM_t tm, void *to, void *from) { gex_RMA_GetNBI(tm, to, 1, from, 10000, 0); }

#define ATOMIC(name, kind, type, operation, flags)                                      \
  __attribute__((flatten)) void name(gex_AD_t ad, type *old, void *at, type a, type b) { \
    gex_AD_OpNBI_##kind(ad, old, 1, at, operation, a, b, flags);                         \
  }
ATOMIC(ad_set, U64, uint64_t, GEX_OP_SET, 0)
ATOMIC(ad_set_release, U64, uint64_t, GEX_OP_SET, GEX_FLAG_AD_REL)
ATOMIC(ad_get_acquire, U64, uint64_t, GEX_OP_GET, GEX_FLAG_AD_ACQ)
ATOMIC(ad_add, U32, uint32_t, GEX_OP_ADD, 0)
ATOMIC(ad_add_both, U64, uint64_t, GEX_OP_FADD, GEX_FLAG_AD_REL | GEX_FLAG_AD_ACQ)
ATOMIC(ad_swap_both, U64, uint64_t, GEX_OP_FCAS, GEX_FLAG_AD_REL | GEX_FLAG_AD_ACQ)

void block_until(volatile int *flag) { GASNET_BLOCKUNTIL(*flag); }

void wmb(int *data, int *flag) { *data = 1, gasnett_local_wmb(), *flag = 1; }
int rmb(int *data, int *flag) { int seen = *flag; gasnett_local_rmb(); return seen + *data; }
int mb(int *mine, int *other) { return *mine = 1, gasnett_local_mb(), *other; }

void tools_set_release(gasnett_atomic_t *p) { gasnett_atomic_set(p, 1, GASNETT_ATOMIC_REL); }
uint32_t tools_read_acquire(gasnett_atomic_t *p) { return gasnett_atomic_read(p, GASNETT_ATOMIC_ACQ); }
void tools_add_both(gasnett_atomic_t *p) { gasnett_atomic_add(p, 2, GASNETT_ATOMIC_REL | GASNETT_ATOMIC_ACQ); }
void tools_swap_full(gasnett_atomic_t *p) { gasnett_atomic_swap(p, 2, GASNETT_ATOMIC_MB_PRE | GASNETT_ATOMIC_MB_POST); }
int tools_lock(gasnett_atomic_t *p) { return gasnett_atomic_compare_and_swap(p, 0, 1, GASNETT_ATOMIC_ACQ_IF_TRUE); }
