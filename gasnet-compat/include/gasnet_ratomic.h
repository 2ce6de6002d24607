/* Remote atomics. An operation on mapped memory is done here, unless its domain uses an adapter's atomics. */
#ifndef _GASNET_RATOMIC_H
#define _GASNET_RATOMIC_H

#include "gasnetex.h"

GASNETT_BEGIN_EXTERNC

/* The start of the library's record of a domain. */
struct gasnetrs_domain {
  gex_TM_t _tm, _world;
  gex_OP_t _inline_operations[6]; /* by type */
};

void gex_AD_Create(gex_AD_t *_ad, gex_TM_t _tm, gex_DT_t _type, gex_OP_t _operations, gex_Flags_t _flags);
void gex_AD_Destroy(gex_AD_t _ad);
gex_Flags_t gex_AD_QueryFlags(gex_AD_t _ad);
gex_TM_t gex_AD_QueryTM(gex_AD_t _ad);
gex_DT_t gex_AD_QueryDT(gex_AD_t _ad);
gex_OP_t gex_AD_QueryOps(gex_AD_t _ad);
void gex_AD_SetCData(gex_AD_t _ad, const void *_data);
void *gex_AD_QueryCData(gex_AD_t _ad);

/* An operand is the bits of its type, in the low end of the word. */
gex_Event_t gasnetrs_atomic(gex_AD_t _ad, void *_result, gex_Rank_t _rank, void *_target, uint64_t _first,
                            uint64_t _second, gex_OP_t _operation, gex_DT_t _type, gex_Flags_t _flags, int _is_implicit);

/* An operation is complete on return, so a later put must not pass its store. Where an update is no fence, acquiring
 * would order only its load. Where it is one, even a fence that emits nothing can keep gcc from inlining. */
#if GASNETRS_UPDATES_ARE_FENCES
#define GASNETRS_AD_ORDER __ATOMIC_ACQUIRE
#define GASNETRS_BEFORE_ATOMIC(flags) gasnett_local_wmb()
#define GASNETRS_AFTER_ATOMIC(operation) GASNETRS_SANITIZER_FENCE()
#else
#define GASNETRS_AD_ORDER __ATOMIC_RELAXED
#define GASNETRS_BEFORE_ATOMIC(flags) (GEX_FLAG_AD_REL & (flags) ? gasnett_local_wmb() : (void)0)
#define GASNETRS_AFTER_ATOMIC(operation) ((operation) == GEX_OP_GET ? gasnett_local_rmb() : GASNETRS_FENCE(__ATOMIC_ACQ_REL))
#endif

#define GASNETRS_WITH_TWIN(operation) (operation) : case GEX_OP_TO_FETCHING(operation)

#define GASNETRS_FETCH(operation, builtin, operand)                                                                    \
  case GASNETRS_WITH_TWIN(operation): _old = builtin(_cell, operand, GASNETRS_AD_ORDER); break;

#define GASNETRS_RETRY(operation, value)                                                                               \
  case GASNETRS_WITH_TWIN(operation):                                                                                  \
    __atomic_load(_cell, &_old, __ATOMIC_RELAXED);                                                                     \
    do _second = (value);                                                                                              \
    while (!__atomic_compare_exchange(_cell, &_old, &_second, 1, GASNETRS_AD_ORDER, __ATOMIC_RELAXED));                \
    break;

#define GASNETRS_INTEGER_CASES(type)                                                                                   \
  GASNETRS_FETCH(GEX_OP_ADD, __atomic_fetch_add, _first)                                                               \
  GASNETRS_FETCH(GEX_OP_SUB, __atomic_fetch_sub, _first)                                                               \
  GASNETRS_FETCH(GEX_OP_INC, __atomic_fetch_add, 1)                                                                    \
  GASNETRS_FETCH(GEX_OP_DEC, __atomic_fetch_sub, 1)                                                                    \
  GASNETRS_FETCH(GEX_OP_AND, __atomic_fetch_and, _first)                                                               \
  GASNETRS_FETCH(GEX_OP_OR, __atomic_fetch_or, _first)                                                                 \
  GASNETRS_FETCH(GEX_OP_XOR, __atomic_fetch_xor, _first)                                                               \
  GASNETRS_RETRY(GEX_OP_MULT, (type)((uint64_t)_old * (uint64_t)_first))

#define GASNETRS_FLOAT_CASES(type)                                                                                     \
  GASNETRS_RETRY(GEX_OP_ADD, _old + _first)                                                                            \
  GASNETRS_RETRY(GEX_OP_SUB, _old - _first)                                                                            \
  GASNETRS_RETRY(GEX_OP_INC, _old + 1)                                                                                 \
  GASNETRS_RETRY(GEX_OP_DEC, _old - 1)                                                                                 \
  GASNETRS_RETRY(GEX_OP_MULT, _old * _first)

/* The first function returns whether it did the operation; whatever is amiss goes to the library, to be refused.
 * Inlining it is left to the compiler, since that pays only for a constant operation. */
#define GASNETRS_DEFINE_ATOMIC(name, type, cases)                                                                      \
  static __inline__ int gasnetrs_mapped_atomic_##name(gex_AD_t _ad, type *_result, gex_Rank_t _rank, void *_target,    \
                                                      gex_OP_t _operation, type _first, type _second,                  \
                                                      gex_Flags_t _flags) {                                            \
    const int _fetches = _operation > GEX_OP_CAS;                                                                      \
    void *_here;                                                                                                       \
    type *_cell, _old = _first;                                                                                        \
    if (__builtin_expect(!_ad || !(_ad->_inline_operations[__builtin_ctz(GEX_DT_##name)] & _operation) ||              \
                             (uintptr_t)_target % sizeof(type) || (_fetches && !_result), 0) ||                        \
        !gasnetrs_find_mapped(_flags & GEX_FLAG_RANK_IS_JOBRANK ? _ad->_world : _ad->_tm, _rank, _target,              \
                              sizeof(type), &_here))                                                                   \
      return 0;                                                                                                        \
    _cell = (type *)_here;                                                                                             \
    GASNETRS_BEFORE_ATOMIC(_flags);                                                                                    \
    switch (_operation) {                                                                                              \
      cases(type)                                                                                                      \
      GASNETRS_RETRY(GEX_OP_MIN, _old < _first ? _old : _first)                                                        \
      GASNETRS_RETRY(GEX_OP_MAX, _old > _first ? _old : _first)                                                        \
      case GASNETRS_WITH_TWIN(GEX_OP_CAS):                                                                             \
        __atomic_compare_exchange(_cell, &_old, &_second, 0, GASNETRS_AD_ORDER, GASNETRS_AD_ORDER);                    \
        break;                                                                                                         \
      case GEX_OP_GET: __atomic_load(_cell, &_old, GASNETRS_AD_ORDER); break;                                          \
      case GASNETRS_WITH_TWIN(GEX_OP_SET):                                                                             \
        if (_fetches || _flags & GEX_FLAG_AD_ACQ) __atomic_exchange(_cell, &_first, &_old, GASNETRS_AD_ORDER);         \
        else __atomic_store(_cell, &_first, __ATOMIC_RELAXED);                                                         \
        break;                                                                                                         \
      default: return 0;                                                                                               \
    }                                                                                                                  \
    GASNETRS_AFTER_ATOMIC(_operation);                                                                                 \
    if (_fetches) *_result = _old;                                                                                     \
    return 1;                                                                                                          \
  }                                                                                                                    \
  GASNETRS_INLINE gex_Event_t gasnetrs_atomic_##name(gex_AD_t _ad, type *_result, gex_Rank_t _rank, void *_target,     \
                                                     gex_OP_t _operation, type _first, type _second,                   \
                                                     gex_Flags_t _flags, int _is_implicit) {                           \
    uint64_t _words[2] = {0, 0};                                                                                       \
    if (gasnetrs_mapped_atomic_##name(_ad, _result, _rank, _target, _operation, _first, _second, _flags))              \
      return GEX_EVENT_INVALID;                                                                                        \
    __builtin_memcpy(&_words[0], &_first, sizeof(type));                                                               \
    __builtin_memcpy(&_words[1], &_second, sizeof(type));                                                              \
    return gasnetrs_atomic(_ad, _result, _rank, _target, _words[0], _words[1], _operation, GEX_DT_##name, _flags,      \
                           _is_implicit);                                                                              \
  }                                                                                                                    \
  GASNETRS_INLINE gex_Event_t gex_AD_OpNB_##name(gex_AD_t _ad, type *_result, gex_Rank_t _rank, void *_target,         \
                                                 gex_OP_t _operation, type _first, type _second, gex_Flags_t _flags) { \
    return gasnetrs_atomic_##name(_ad, _result, _rank, _target, _operation, _first, _second, _flags, 0);               \
  }                                                                                                                    \
  GASNETRS_INLINE int gex_AD_OpNBI_##name(gex_AD_t _ad, type *_result, gex_Rank_t _rank, void *_target,                \
                                          gex_OP_t _operation, type _first, type _second, gex_Flags_t _flags) {        \
    return gasnetrs_atomic_##name(_ad, _result, _rank, _target, _operation, _first, _second, _flags, 1) ==             \
           GEX_EVENT_NO_OP;                                                                                            \
  }

GASNETRS_DEFINE_ATOMIC(I32, int32_t, GASNETRS_INTEGER_CASES)
GASNETRS_DEFINE_ATOMIC(U32, uint32_t, GASNETRS_INTEGER_CASES)
GASNETRS_DEFINE_ATOMIC(I64, int64_t, GASNETRS_INTEGER_CASES)
GASNETRS_DEFINE_ATOMIC(U64, uint64_t, GASNETRS_INTEGER_CASES)
GASNETRS_DEFINE_ATOMIC(FLT, float, GASNETRS_FLOAT_CASES)
GASNETRS_DEFINE_ATOMIC(DBL, double, GASNETRS_FLOAT_CASES)

GASNETT_END_EXTERNC

#endif
