/* The built-in operations as plain C: the model for reductions and remote atomics. */
#ifndef OPERATIONS_H
#define OPERATIONS_H

#include "harness.h"

/* Name, C type, the type whose arithmetic wraps, and whether bitwise operations apply. */
#define EVERY_TYPE(f)                                                                                   \
  f(I32, int32_t, uint32_t, 1) f(U32, uint32_t, uint32_t, 1) f(I64, int64_t, uint64_t, 1)               \
  f(U64, uint64_t, uint64_t, 1) f(FLT, float, float, 0) f(DBL, double, double, 0)

#define BITWISE (GEX_OP_AND | GEX_OP_OR | GEX_OP_XOR)

/* Operands are small whole numbers, so that floating-point results are exact in any order. Negative ones set an
 * unsigned type's top bit. */
#define DEFINE_MODEL(name, type, wrapping, is_integer)                                     \
  static inline type operand_##name(uint64_t seed) { return (type)((int64_t)draw(&seed, 9) - 4); } \
  static inline type apply_##name(gex_OP_t operation, type old, type first, type second) { \
    switch (operation) {                                                                   \
      case GEX_OP_ADD: return (wrapping)old + (wrapping)first;                             \
      case GEX_OP_SUB: return (wrapping)old - (wrapping)first;                             \
      case GEX_OP_MULT: return (wrapping)old * (wrapping)first;                            \
      case GEX_OP_INC: return (wrapping)old + 1;                                           \
      case GEX_OP_DEC: return (wrapping)old - 1;                                           \
      case GEX_OP_MIN: return MIN(old, first);                                             \
      case GEX_OP_MAX: return MAX(old, first);                                             \
      case GEX_OP_AND: return (int64_t)old & (int64_t)first;                               \
      case GEX_OP_OR: return (int64_t)old | (int64_t)first;                                \
      case GEX_OP_XOR: return (int64_t)old ^ (int64_t)first;                               \
      case GEX_OP_CAS: return old == first ? second : old;                                 \
      default: CHECK(operation == GEX_OP_SET); return first;                               \
    }                                                                                      \
  }
EVERY_TYPE(DEFINE_MODEL)

#endif
