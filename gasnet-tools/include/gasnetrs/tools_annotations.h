/* Hints to the compiler. Part of gasnet_tools.h.
 * Clients copy the expansions into headers of their own, so each must expand to compiler builtins alone. */
#ifndef GASNETRS_TOOLS_ANNOTATIONS_H
#define GASNETRS_TOOLS_ANNOTATIONS_H

#ifdef __cplusplus
#define GASNETT_EXTERNC extern "C"
#define GASNETT_BEGIN_EXTERNC extern "C" {
#define GASNETT_END_EXTERNC }
#else
#define GASNETT_EXTERNC extern
#define GASNETT_BEGIN_EXTERNC
#define GASNETT_END_EXTERNC
#endif

#define GASNETRS_PASTE_TOKENS(a, b) a##b
#define GASNETRS_PASTE(a, b) GASNETRS_PASTE_TOKENS(a, b)

/* `on`, or `off` if the client defined GASNETT_USE_<feature> as 0: only then does the probe add an argument. */
#define GASNETRS_IF_USED(feature, on, off) \
  GASNETRS_PICK_THIRD(GASNETRS_PASTE(GASNETRS_TURNED_OFF_, GASNETT_USE_##feature), off, on, ~)
#define GASNETRS_TURNED_OFF_0 ~, ~
#define GASNETRS_PICK_THIRD(...) GASNETRS_THIRD(__VA_ARGS__)
#define GASNETRS_THIRD(first, second, third, ...) third
#define GASNETRS_ATTRIBUTE(feature, text) GASNETRS_IF_USED(GCC_ATTRIBUTE_##feature, __attribute__((text)), )

#define GASNETT_INLINE(name) \
  static __inline__ __attribute__((__unused__)) GASNETRS_ATTRIBUTE(ALWAYSINLINE, __always_inline__)
#define GASNETT_NEVER_INLINE(name, declarator) GASNETRS_ATTRIBUTE(NOINLINE, __noinline__) declarator
#define GASNETT_FORMAT_PRINTF(name, format, first, declarator) \
  GASNETRS_ATTRIBUTE(FORMAT, __format__(__printf__, format, first)) declarator
#define GASNETT_FORMAT_PRINTF_FUNCPTR(name, format, first, declarator) \
  GASNETRS_ATTRIBUTE(FORMAT_FUNCPTR, __format__(__printf__, format, first)) declarator

#define GASNETT_NORETURN GASNETRS_ATTRIBUTE(NORETURN, __noreturn__)
#define GASNETT_MALLOC GASNETRS_ATTRIBUTE(MALLOC, __malloc__)
#define GASNETT_PURE GASNETRS_ATTRIBUTE(PURE, __pure__)
#define GASNETT_CONST GASNETRS_ATTRIBUTE(CONST, __const__)
#define GASNETT_HOT GASNETRS_ATTRIBUTE(HOT, __hot__)
#define GASNETT_COLD GASNETRS_ATTRIBUTE(COLD, __cold__)
#define GASNETT_DEPRECATED GASNETRS_ATTRIBUTE(DEPRECATED, __deprecated__)
#define GASNETT_WARN_UNUSED_RESULT GASNETRS_ATTRIBUTE(WARNUNUSEDRESULT, __warn_unused_result__)
#define GASNETT_USED GASNETRS_ATTRIBUTE(USED, __used__)
#define GASNETT_FALLTHROUGH GASNETRS_IF_USED(CXX11_ATTRIBUTE_FALLTHROUGH, __attribute__((__fallthrough__));, )

/* The pragma forms are for compilers without attributes. */
#define GASNETT_NORETURNP(name)
#define GASNETT_MALLOCP(name)
#define GASNETT_PUREP(name)
#define GASNETT_CONSTP(name)

#ifdef GASNETT_USE_RESTRICT
#define GASNETT_RESTRICT GASNETT_USE_RESTRICT
#else
#define GASNETT_RESTRICT __restrict__
#endif

#define GASNETT_PREDICT_TRUE(value) GASNETRS_IF_USED(BUILTIN_EXPECT, (__builtin_expect(!!(value), 1) != 0), (!!(value)))
#define GASNETT_PREDICT_FALSE(value) GASNETRS_IF_USED(BUILTIN_EXPECT, (__builtin_expect(!!(value), 0) != 0), (!!(value)))
#ifndef if_pt
#define if_pt(condition) if (GASNETT_PREDICT_TRUE(condition))
#define if_pf(condition) if (GASNETT_PREDICT_FALSE(condition))
#endif
#define gasnett_constant_p(value) GASNETRS_IF_USED(BUILTIN_CONSTANT_P, __builtin_constant_p(value), 0)

#define gasneti_builtin_unreachable() GASNETRS_IF_USED(BUILTIN_UNREACHABLE, __builtin_unreachable(), ((void)0))
#ifdef GASNET_DEBUG
#define gasnett_unreachable() __builtin_trap()
#else
#define gasnett_unreachable() gasneti_builtin_unreachable()
#endif
#define gasnett_assume(condition) ((condition) ? (void)0 : gasnett_unreachable())

#define GASNETT_CURRENT_FUNCTION __func__

#define GASNETT_UNUSED_ARGS1(a) ((void)(a))
#define GASNETT_UNUSED_ARGS2(a, b) ((void)(a), (void)(b))
#define GASNETT_UNUSED_ARGS3(a, ...) ((void)(a), GASNETT_UNUSED_ARGS2(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS4(a, ...) ((void)(a), GASNETT_UNUSED_ARGS3(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS5(a, ...) ((void)(a), GASNETT_UNUSED_ARGS4(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS6(a, ...) ((void)(a), GASNETT_UNUSED_ARGS5(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS7(a, ...) ((void)(a), GASNETT_UNUSED_ARGS6(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS8(a, ...) ((void)(a), GASNETT_UNUSED_ARGS7(__VA_ARGS__))

/* The constructor's read keeps the text through --gc-sections. The last declaration takes the client's semicolon. */
#define GASNETT_IDENT(name, text)                                                          \
  extern char volatile name[];                                                             \
  char volatile name[] = text;                                                             \
  __attribute__((__constructor__)) static void gasnetrs_keep_##name(void) { (void)name[0]; } \
  struct gasnetrs_ident_##name

#endif
