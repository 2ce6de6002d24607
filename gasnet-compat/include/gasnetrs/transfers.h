/* Put and get. A transfer with a mapped segment is a copy, made here. Part of gasnetex.h. */
#ifndef GASNETRS_TRANSFERS_H
#define GASNETRS_TRANSFERS_H

int gasnetrs_put(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes, gex_Flags_t _flags);
int gasnetrs_put_nbi(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes,
                     gex_Event_t *_source_free, gex_Flags_t _flags);
gex_Event_t gasnetrs_put_nb(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes,
                            gex_Event_t *_source_free, gex_Flags_t _flags);
int gasnetrs_get(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes, gex_Flags_t _flags);
int gasnetrs_get_nbi(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes, gex_Flags_t _flags);
gex_Event_t gasnetrs_get_nb(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes,
                            gex_Flags_t _flags);
void gasnetrs_copy_large(void *_to, const void *_from, size_t _bytes);
void gasnetrs_refuse_width(const char *_call, size_t _bytes) GASNETT_NORETURN;

/* A compiler that can see neither the window nor the call's own checks warns of sizes that never reach the copy. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnonnull"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wstringop-overread"
#endif

#define GASNETRS_LARGE_COPY ((size_t)2 << 20)

GASNETRS_INLINE void gasnetrs_copy(void *_to, const void *_from, size_t _bytes) {
  /* Runtimes pass a word's size in a variable, and a call of memcpy would cost more than the move. */
  if (!__builtin_constant_p(_bytes) && (_bytes == 8 || _bytes == 4)) {
    /* Hides the objects, or the compiler would warn of those that are narrower than a word. */
    __asm__("" : "+r"(_to), "+r"(_from));
    if (_bytes == 8) __builtin_memcpy(_to, _from, 8);
    else __builtin_memcpy(_to, _from, 4);
    return;
  }
  if (__builtin_expect(_bytes < GASNETRS_LARGE_COPY, 1)) __builtin_memcpy(_to, _from, _bytes);
  else gasnetrs_copy_large(_to, _from, _bytes);
}

GASNETRS_INLINE int gasnetrs_put_mapped(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes) {
  void *_here;
  if (!gasnetrs_find_mapped(_tm, _rank, _to, _bytes, &_here)) return 0;
  gasnetrs_copy(_here, _from, _bytes);
  gasnett_local_wmb();
  return 1;
}

GASNETRS_INLINE int gasnetrs_get_mapped(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes) {
  void *_here;
  if (!gasnetrs_find_mapped(_tm, _rank, _from, _bytes, &_here)) return 0;
  gasnetrs_copy(_to, _here, _bytes);
  gasnett_local_rmb();
  return 1;
}

/* A small variable crosses to the library as a copy, so that the mapped path can keep it in a register. */
#define GASNETRS_IS_SMALL(bytes) (__builtin_constant_p(bytes) && (bytes) > 0 && (bytes) <= sizeof(gex_RMA_Value_t))

GASNETRS_INLINE int gex_RMA_PutBlocking(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes,
                                        gex_Flags_t _flags) {
  gex_RMA_Value_t _copy;
  if (gasnetrs_put_mapped(_tm, _rank, _to, _from, _bytes)) return 0;
  if (GASNETRS_IS_SMALL(_bytes)) _from = __builtin_memcpy(&_copy, _from, _bytes);
  return gasnetrs_put(_tm, _rank, _to, _from, _bytes, _flags);
}

GASNETRS_INLINE int gex_RMA_PutNBI(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes,
                                   gex_Event_t *_source_free, gex_Flags_t _flags) {
  gex_RMA_Value_t _copy;
  if (gasnetrs_put_mapped(_tm, _rank, _to, _from, _bytes)) return 0;
  if (GASNETRS_IS_SMALL(_bytes) && _source_free == GEX_EVENT_NOW) _from = __builtin_memcpy(&_copy, _from, _bytes);
  return gasnetrs_put_nbi(_tm, _rank, _to, _from, _bytes, _source_free, _flags);
}

GASNETRS_INLINE gex_Event_t gex_RMA_PutNB(gex_TM_t _tm, gex_Rank_t _rank, void *_to, const void *_from, size_t _bytes,
                                          gex_Event_t *_source_free, gex_Flags_t _flags) {
  if (!gasnetrs_put_mapped(_tm, _rank, _to, _from, _bytes))
    return gasnetrs_put_nb(_tm, _rank, _to, _from, _bytes, _source_free, _flags);
  if ((uintptr_t)_source_free > (uintptr_t)GEX_EVENT_GROUP) *_source_free = GEX_EVENT_INVALID;
  return GEX_EVENT_INVALID;
}

GASNETRS_INLINE int gex_RMA_GetBlocking(gex_TM_t _tm, void *_to, gex_Rank_t _rank, void *_from, size_t _bytes,
                                        gex_Flags_t _flags) {
  gex_RMA_Value_t _copy;
  if (gasnetrs_get_mapped(_tm, _rank, _to, _from, _bytes)) return 0;
  if (!GASNETRS_IS_SMALL(_bytes)) return gasnetrs_get(_tm, _rank, _to, _from, _bytes, _flags);
  if (gasnetrs_get(_tm, _rank, &_copy, _from, _bytes, _flags) && _flags & GEX_FLAG_IMMEDIATE) return 1;
  __builtin_memcpy(_to, &_copy, _bytes);
  return 0;
}

#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

GASNETRS_INLINE int gex_RMA_GetNBI(gex_TM_t _tm, void *_to, gex_Rank_t _rank, void *_from, size_t _bytes,
                                   gex_Flags_t _flags) {
  if (gasnetrs_get_mapped(_tm, _rank, _to, _from, _bytes)) return 0;
  return gasnetrs_get_nbi(_tm, _rank, _to, _from, _bytes, _flags);
}

GASNETRS_INLINE gex_Event_t gex_RMA_GetNB(gex_TM_t _tm, void *_to, gex_Rank_t _rank, void *_from, size_t _bytes,
                                          gex_Flags_t _flags) {
  if (gasnetrs_get_mapped(_tm, _rank, _to, _from, _bytes)) return GEX_EVENT_INVALID;
  return gasnetrs_get_nb(_tm, _rank, _to, _from, _bytes, _flags);
}

/* A value's low bytes come first, since every supported machine is little-endian. */
GASNETRS_INLINE size_t gasnetrs_width(const char *_call, size_t _bytes) {
  if (_bytes > sizeof(gex_RMA_Value_t)) gasnetrs_refuse_width(_call, _bytes);
  return _bytes;
}

GASNETRS_INLINE gex_RMA_Value_t gex_RMA_GetBlockingVal(gex_TM_t _tm, gex_Rank_t _rank, void *_from, size_t _bytes,
                                                       gex_Flags_t _flags) {
  gex_RMA_Value_t _value = 0;
  gex_RMA_GetBlocking(_tm, &_value, _rank, _from, gasnetrs_width(__func__, _bytes), _flags & ~GEX_FLAG_IMMEDIATE);
  return _value;
}

GASNETRS_INLINE int gex_RMA_PutBlockingVal(gex_TM_t _tm, gex_Rank_t _rank, void *_to, gex_RMA_Value_t _value,
                                           size_t _bytes, gex_Flags_t _flags) {
  return gex_RMA_PutBlocking(_tm, _rank, _to, &_value, gasnetrs_width(__func__, _bytes), _flags);
}

GASNETRS_INLINE int gex_RMA_PutNBIVal(gex_TM_t _tm, gex_Rank_t _rank, void *_to, gex_RMA_Value_t _value, size_t _bytes,
                                      gex_Flags_t _flags) {
  return gex_RMA_PutNBI(_tm, _rank, _to, &_value, gasnetrs_width(__func__, _bytes), GEX_EVENT_NOW, _flags);
}

GASNETRS_INLINE gex_Event_t gex_RMA_PutNBVal(gex_TM_t _tm, gex_Rank_t _rank, void *_to, gex_RMA_Value_t _value,
                                             size_t _bytes, gex_Flags_t _flags) {
  return gex_RMA_PutNB(_tm, _rank, _to, &_value, gasnetrs_width(__func__, _bytes), GEX_EVENT_NOW, _flags);
}

#endif
