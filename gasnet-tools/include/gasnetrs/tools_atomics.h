/* Fences and atomic integers. Part of gasnet_tools.h. All are real in every thread mode, and signal-safe. */
#ifndef GASNETRS_TOOLS_ATOMICS_H
#define GASNETRS_TOOLS_ATOMICS_H

#define gasnett_compiler_fence() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define gasnett_local_rmb() GASNETRS_FENCE(__ATOMIC_ACQUIRE)
#define gasnett_local_wmb() GASNETRS_FENCE(__ATOMIC_RELEASE)
#define gasnett_local_mb() GASNETRS_FENCE(__ATOMIC_SEQ_CST)
#define gasnett_weak_rmb() gasnett_local_rmb()
#define gasnett_weak_wmb() gasnett_local_wmb()
#define gasnett_weak_mb() gasnett_local_mb()

#if defined(PLATFORM_ARCH_X86_64)
#define GASNETRS_SPIN_INSTRUCTION "pause"
#define GASNETRS_UPDATES_ARE_FENCES 1
#elif defined(PLATFORM_ARCH_AARCH64)
#define GASNETRS_SPIN_INSTRUCTION "yield"
#define GASNETRS_UPDATES_ARE_FENCES 0
#else
#define GASNETRS_SPIN_INSTRUCTION "or 27,27,27"
#define GASNETRS_UPDATES_ARE_FENCES 0
#endif
#define gasnett_spinloop_hint() (__extension__({ __asm__ __volatile__(GASNETRS_SPIN_INSTRUCTION : : : "memory"); }))

#define GASNETT_ATOMIC_NONE 0x00
#define GASNETT_ATOMIC_RMB_PRE 0x01
#define GASNETT_ATOMIC_WMB_PRE 0x02
#define GASNETT_ATOMIC_MB_PRE (GASNETT_ATOMIC_RMB_PRE | GASNETT_ATOMIC_WMB_PRE)
#define GASNETT_ATOMIC_RMB_POST 0x04
#define GASNETT_ATOMIC_WMB_POST 0x08
#define GASNETT_ATOMIC_MB_POST (GASNETT_ATOMIC_RMB_POST | GASNETT_ATOMIC_WMB_POST)
#define GASNETT_ATOMIC_RMB_POST_IF_TRUE 0x10
#define GASNETT_ATOMIC_RMB_POST_IF_FALSE 0x20
#define GASNETT_ATOMIC_REL GASNETT_ATOMIC_WMB_PRE
#define GASNETT_ATOMIC_ACQ GASNETT_ATOMIC_RMB_POST
#define GASNETT_ATOMIC_ACQ_IF_TRUE GASNETT_ATOMIC_RMB_POST_IF_TRUE
#define GASNETT_ATOMIC_ACQ_IF_FALSE GASNETT_ATOMIC_RMB_POST_IF_FALSE

#define GASNETRS_FOLDED static __inline__ __attribute__((__always_inline__, __unused__))

/* `_update` says that the operation reads and writes in one instruction. */
GASNETRS_FOLDED void gasnetrs_fence(int _read, int _write, int _update) {
  if (_read || _write) GASNETRS_SANITIZER_FENCE();
  if (_update && GASNETRS_UPDATES_ARE_FENCES) gasnett_compiler_fence();
  else if (_read && _write) gasnett_local_mb();
  else if (_read) gasnett_local_rmb();
  else if (_write) gasnett_local_wmb();
}

GASNETRS_FOLDED void gasnetrs_fence_before(int _flags, int _update) {
  gasnetrs_fence(_flags & GASNETT_ATOMIC_RMB_PRE, _flags & GASNETT_ATOMIC_WMB_PRE, _update);
}

GASNETRS_FOLDED void gasnetrs_fence_after(int _flags, int _update) {
  gasnetrs_fence(_flags & GASNETT_ATOMIC_RMB_POST, _flags & GASNETT_ATOMIC_WMB_POST, _update);
}

GASNETRS_FOLDED int gasnetrs_fence_after_test(int _flags, int _outcome) {
  if (_flags & (_outcome ? GASNETT_ATOMIC_RMB_POST_IF_TRUE : GASNETT_ATOMIC_RMB_POST_IF_FALSE)) {
    _flags |= GASNETT_ATOMIC_RMB_POST;
  }
  gasnetrs_fence_after(_flags, 1);
  return _outcome;
}

#define GASNETRS_ATOMIC_UPDATE(family, word, operation, builtin)                      \
  GASNETRS_FOLDED word family##_##operation(family##_t *_p, word _operand, int _flags) { \
    gasnetrs_fence_before(_flags, 1);                                                 \
    _operand = builtin(&_p->_word, _operand, __ATOMIC_RELAXED);                       \
    gasnetrs_fence_after(_flags, 1);                                                  \
    return _operand;                                                                  \
  }

/* may_alias, because clients cast pointers to integers and floats to these types. */
#define GASNETRS_ATOMIC_FAMILY(family, word)                                                                 \
  typedef struct __attribute__((__may_alias__)) { word _word; } family##_t;                                  \
  GASNETRS_ATOMIC_UPDATE(family, word, add, __atomic_add_fetch)                                              \
  GASNETRS_ATOMIC_UPDATE(family, word, subtract, __atomic_sub_fetch)                                         \
  GASNETRS_ATOMIC_UPDATE(family, word, swap, __atomic_exchange_n)                                            \
  GASNETRS_FOLDED void family##_set(family##_t *_p, word _value, int _flags) {                               \
    gasnetrs_fence_before(_flags, 0);                                                                        \
    __atomic_store_n(&_p->_word, _value, __ATOMIC_RELAXED);                                                  \
    gasnetrs_fence_after(_flags, 0);                                                                         \
  }                                                                                                          \
  GASNETRS_FOLDED word family##_read(const family##_t *_p, int _flags) {                                     \
    word _value;                                                                                             \
    gasnetrs_fence_before(_flags, 0);                                                                        \
    _value = __atomic_load_n(&_p->_word, __ATOMIC_RELAXED);                                                  \
    gasnetrs_fence_after(_flags, 0);                                                                         \
    return _value;                                                                                           \
  }                                                                                                          \
  GASNETRS_FOLDED void family##_increment(family##_t *_p, int _flags) { family##_add(_p, 1, _flags); }       \
  GASNETRS_FOLDED void family##_decrement(family##_t *_p, int _flags) { family##_subtract(_p, 1, _flags); }  \
  GASNETRS_FOLDED int family##_decrement_and_test(family##_t *_p, int _flags) {                              \
    gasnetrs_fence_before(_flags, 1);                                                                        \
    return gasnetrs_fence_after_test(_flags, __atomic_sub_fetch(&_p->_word, 1, __ATOMIC_RELAXED) == 0);      \
  }                                                                                                          \
  GASNETRS_FOLDED int family##_compare_and_swap(family##_t *_p, word _old, word _new, int _flags) {          \
    gasnetrs_fence_before(_flags, 1);                                                                        \
    return gasnetrs_fence_after_test(                                                                        \
        _flags, __atomic_compare_exchange_n(&_p->_word, &_old, _new, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
  }

GASNETRS_ATOMIC_FAMILY(gasnett_atomic, uint32_t)
GASNETRS_ATOMIC_FAMILY(gasnett_atomic32, uint32_t)
GASNETRS_ATOMIC_FAMILY(gasnett_atomic64, uint64_t)
GASNETRS_ATOMIC_FAMILY(gasnett_strongatomic, uint32_t)
GASNETRS_ATOMIC_FAMILY(gasnett_strongatomic32, uint32_t)
GASNETRS_ATOMIC_FAMILY(gasnett_strongatomic64, uint64_t)

#define gasnett_atomic_init(value) {(uint32_t)(value)}
#define gasnett_atomic32_init(value) {(uint32_t)(value)}
#define gasnett_atomic64_init(value) {(uint64_t)(value)}
#define gasnett_strongatomic_init(value) {(uint32_t)(value)}
#define gasnett_strongatomic32_init(value) {(uint32_t)(value)}
#define gasnett_strongatomic64_init(value) {(uint64_t)(value)}

typedef uint32_t gasnett_atomic_val_t;
typedef int32_t gasnett_atomic_sval_t;
#define gasnett_atomic_signed(value) ((gasnett_atomic_sval_t)(value))
#define GASNETT_ATOMIC_MAX UINT32_MAX
#define GASNETT_ATOMIC_SIGNED_MIN INT32_MIN
#define GASNETT_ATOMIC_SIGNED_MAX INT32_MAX

typedef gasnett_atomic_val_t gasnett_strongatomic_val_t;
typedef gasnett_atomic_sval_t gasnett_strongatomic_sval_t;
#define gasnett_strongatomic_signed(value) gasnett_atomic_signed(value)
#define GASNETT_STRONGATOMIC_MAX GASNETT_ATOMIC_MAX
#define GASNETT_STRONGATOMIC_SIGNED_MIN GASNETT_ATOMIC_SIGNED_MIN
#define GASNETT_STRONGATOMIC_SIGNED_MAX GASNETT_ATOMIC_SIGNED_MAX

#define GASNETT_HAVE_ATOMIC_ADD_SUB 1
#define GASNETT_HAVE_ATOMIC_CAS 1
#define GASNETT_HAVE_STRONGATOMIC_ADD_SUB 1
#define GASNETT_HAVE_STRONGATOMIC_CAS 1

#endif
