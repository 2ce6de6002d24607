/* Vector, indexed and strided transfers, in their GASNet-EX and GASNet-1 forms. */
#ifndef _GASNET_VIS_H
#define _GASNET_VIS_H

#include "gasnetex.h"

GASNETT_BEGIN_EXTERNC

#define GEX_VIS_MAX_PEERCOMPLETION ((size_t)127)

void gex_VIS_SetPeerCompletionHandler(gex_AM_Index_t _handler, const void *_payload, size_t _bytes, gex_Flags_t _flags);

enum gasnetrs_direction { gasnetrs_outward, gasnetrs_inward };
enum gasnetrs_completion { gasnetrs_blocking, gasnetrs_explicit, gasnetrs_implicit };

gex_Event_t gasnetrs_vector(enum gasnetrs_direction _direction, enum gasnetrs_completion _completion, gex_TM_t _tm,
                            gex_Rank_t _rank, gex_Flags_t _flags, size_t _to_count, const gex_Memvec_t _to[],
                            size_t _from_count, const gex_Memvec_t _from[]);
gex_Event_t gasnetrs_indexed(enum gasnetrs_direction _direction, enum gasnetrs_completion _completion, gex_TM_t _tm,
                             gex_Rank_t _rank, gex_Flags_t _flags, size_t _to_count, void *const _to[], size_t _to_bytes,
                             size_t _from_count, void *const _from[], size_t _from_bytes);
gex_Event_t gasnetrs_strided(enum gasnetrs_direction _direction, enum gasnetrs_completion _completion, gex_TM_t _tm,
                             gex_Rank_t _rank, gex_Flags_t _flags, void *_to, const ptrdiff_t _to_strides[],
                             const void *_from, const ptrdiff_t _from_strides[], size_t _element, const size_t _counts[],
                             size_t _levels);

/* Defines the six calls of one form. `outcome` turns the library's event into the form's result. */
#define GASNETRS_DEFINE_VIS(form, type, completion, outcome)                                                           \
  GASNETRS_INLINE type gex_VIS_VectorPut##form(gex_TM_t _tm, gex_Rank_t _rank, size_t _to_count,                       \
                                               const gex_Memvec_t _to[], size_t _from_count,                           \
                                               const gex_Memvec_t _from[], gex_Flags_t _flags) {                       \
    return gasnetrs_vector(gasnetrs_outward, completion, _tm, _rank, _flags, _to_count, _to, _from_count, _from)       \
        outcome;                                                                                                       \
  }                                                                                                                    \
  GASNETRS_INLINE type gex_VIS_VectorGet##form(gex_TM_t _tm, size_t _to_count, const gex_Memvec_t _to[],               \
                                               gex_Rank_t _rank, size_t _from_count, const gex_Memvec_t _from[],       \
                                               gex_Flags_t _flags) {                                                   \
    return gasnetrs_vector(gasnetrs_inward, completion, _tm, _rank, _flags, _to_count, _to, _from_count, _from)        \
        outcome;                                                                                                       \
  }                                                                                                                    \
  GASNETRS_INLINE type gex_VIS_IndexedPut##form(gex_TM_t _tm, gex_Rank_t _rank, size_t _to_count, void *const _to[],   \
                                                size_t _to_bytes, size_t _from_count, void *const _from[],             \
                                                size_t _from_bytes, gex_Flags_t _flags) {                              \
    return gasnetrs_indexed(gasnetrs_outward, completion, _tm, _rank, _flags, _to_count, _to, _to_bytes, _from_count,  \
                            _from, _from_bytes) outcome;                                                               \
  }                                                                                                                    \
  GASNETRS_INLINE type gex_VIS_IndexedGet##form(gex_TM_t _tm, size_t _to_count, void *const _to[], size_t _to_bytes,   \
                                                gex_Rank_t _rank, size_t _from_count, void *const _from[],             \
                                                size_t _from_bytes, gex_Flags_t _flags) {                              \
    return gasnetrs_indexed(gasnetrs_inward, completion, _tm, _rank, _flags, _to_count, _to, _to_bytes, _from_count,   \
                            _from, _from_bytes) outcome;                                                               \
  }                                                                                                                    \
  GASNETRS_INLINE type gex_VIS_StridedPut##form(gex_TM_t _tm, gex_Rank_t _rank, void *_to,                             \
                                                const ptrdiff_t _to_strides[], const void *_from,                      \
                                                const ptrdiff_t _from_strides[], size_t _element,                      \
                                                const size_t _counts[], size_t _levels, gex_Flags_t _flags) {          \
    return gasnetrs_strided(gasnetrs_outward, completion, _tm, _rank, _flags, _to, _to_strides, _from, _from_strides,  \
                            _element, _counts, _levels) outcome;                                                       \
  }                                                                                                                    \
  GASNETRS_INLINE type gex_VIS_StridedGet##form(gex_TM_t _tm, void *_to, const ptrdiff_t _to_strides[],                \
                                                gex_Rank_t _rank, const void *_from, const ptrdiff_t _from_strides[],  \
                                                size_t _element, const size_t _counts[], size_t _levels,               \
                                                gex_Flags_t _flags) {                                                  \
    return gasnetrs_strided(gasnetrs_inward, completion, _tm, _rank, _flags, _to, _to_strides, _from, _from_strides,   \
                            _element, _counts, _levels) outcome;                                                       \
  }

GASNETRS_DEFINE_VIS(Blocking, int, gasnetrs_blocking, == GEX_EVENT_NO_OP)
GASNETRS_DEFINE_VIS(NBI, int, gasnetrs_implicit, == GEX_EVENT_NO_OP)
GASNETRS_DEFINE_VIS(NB, gex_Event_t, gasnetrs_explicit, )

/* GASNet-1. Its strides are unsigned, and its first count is the element's size. */
#define GASNETRS_DEFINE_LEGACY_VIS(suffix, form, type, give)                                                           \
  GASNETRS_INLINE type gasnet_putv_##suffix(gex_Rank_t _node, size_t _to_count, const struct gasnetrs_memvec *_to,     \
                                            size_t _from_count, const struct gasnetrs_memvec *_from) {                 \
    give gex_VIS_VectorPut##form(gasnetrs_world, _node, _to_count, (const gex_Memvec_t *)_to, _from_count,             \
                                 (const gex_Memvec_t *)_from, 0);                                                      \
  }                                                                                                                    \
  GASNETRS_INLINE type gasnet_getv_##suffix(size_t _to_count, const struct gasnetrs_memvec *_to, gex_Rank_t _node,     \
                                            size_t _from_count, const struct gasnetrs_memvec *_from) {                 \
    give gex_VIS_VectorGet##form(gasnetrs_world, _to_count, (const gex_Memvec_t *)_to, _node, _from_count,             \
                                 (const gex_Memvec_t *)_from, 0);                                                      \
  }                                                                                                                    \
  GASNETRS_INLINE type gasnet_puti_##suffix(gex_Rank_t _node, size_t _to_count, void *const _to[], size_t _to_bytes,   \
                                            size_t _from_count, void *const _from[], size_t _from_bytes) {             \
    give gex_VIS_IndexedPut##form(gasnetrs_world, _node, _to_count, _to, _to_bytes, _from_count, _from, _from_bytes,   \
                                  0);                                                                                  \
  }                                                                                                                    \
  GASNETRS_INLINE type gasnet_geti_##suffix(size_t _to_count, void *const _to[], size_t _to_bytes, gex_Rank_t _node,   \
                                            size_t _from_count, void *const _from[], size_t _from_bytes) {             \
    give gex_VIS_IndexedGet##form(gasnetrs_world, _to_count, _to, _to_bytes, _node, _from_count, _from, _from_bytes,   \
                                  0);                                                                                  \
  }                                                                                                                    \
  GASNETRS_INLINE type gasnet_puts_##suffix(gex_Rank_t _node, void *_to, const size_t _to_strides[], const void *_from,\
                                            const size_t _from_strides[], const size_t _counts[], size_t _levels) {    \
    give gex_VIS_StridedPut##form(gasnetrs_world, _node, _to, (const ptrdiff_t *)_to_strides, _from,                   \
                                  (const ptrdiff_t *)_from_strides, _counts[0], _counts + 1, _levels, 0);              \
  }                                                                                                                    \
  GASNETRS_INLINE type gasnet_gets_##suffix(void *_to, const size_t _to_strides[], gex_Rank_t _node, const void *_from,\
                                            const size_t _from_strides[], const size_t _counts[], size_t _levels) {    \
    give gex_VIS_StridedGet##form(gasnetrs_world, _to, (const ptrdiff_t *)_to_strides, _node, _from,                   \
                                  (const ptrdiff_t *)_from_strides, _counts[0], _counts + 1, _levels, 0);              \
  }

/* gasnet.h completes it, as gasnet_memvec_t. */
struct gasnetrs_memvec;

GASNETRS_DEFINE_LEGACY_VIS(bulk, Blocking, void, (void))
GASNETRS_DEFINE_LEGACY_VIS(nbi_bulk, NBI, void, (void))
GASNETRS_DEFINE_LEGACY_VIS(nb_bulk, NB, gex_Event_t, return)

GASNETT_END_EXTERNC

#endif
