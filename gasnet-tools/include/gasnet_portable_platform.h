/* Names for the compiler, the system and the processor, for use in #if. A name that does not apply is undefined. */
#ifndef GASNET_PORTABLE_PLATFORM_H
#define GASNET_PORTABLE_PLATFORM_H

#define GASNETRS_QUOTE_TOKENS(...) #__VA_ARGS__
#define GASNETRS_QUOTE(...) GASNETRS_QUOTE_TOKENS(__VA_ARGS__)

#define PLATFORM_COMPILER_VERSION_INT(major, minor, patch) (((major) << 16) | ((minor) << 8) | (patch))

#if defined(__clang__)
#define PLATFORM_COMPILER_CLANG 1
#ifdef __cplusplus
#define PLATFORM_COMPILER_CLANG_CXX 1
#else
#define PLATFORM_COMPILER_CLANG_C 1
#endif
#define PLATFORM_COMPILER_FAMILYNAME CLANG
#define PLATFORM_COMPILER_FAMILYID 19
#define PLATFORM_COMPILER_VERSION PLATFORM_COMPILER_VERSION_INT(__clang_major__, __clang_minor__, __clang_patchlevel__)
#define PLATFORM_COMPILER_VERSION_STR \
  GASNETRS_QUOTE(__clang_major__) "." GASNETRS_QUOTE(__clang_minor__) "." GASNETRS_QUOTE(__clang_patchlevel__)
#elif defined(__GNUC__)
#define PLATFORM_COMPILER_GNU 1
#ifdef __cplusplus
#define PLATFORM_COMPILER_GNU_CXX 1
#else
#define PLATFORM_COMPILER_GNU_C 1
#endif
#define PLATFORM_COMPILER_FAMILYNAME GNU
#define PLATFORM_COMPILER_FAMILYID 1
#define PLATFORM_COMPILER_VERSION PLATFORM_COMPILER_VERSION_INT(__GNUC__, __GNUC_MINOR__, __GNUC_PATCHLEVEL__)
#define PLATFORM_COMPILER_VERSION_STR \
  GASNETRS_QUOTE(__GNUC__) "." GASNETRS_QUOTE(__GNUC_MINOR__) "." GASNETRS_QUOTE(__GNUC_PATCHLEVEL__)
#else
#error "These headers need gcc, clang, or a compiler that accepts their extensions."
#endif

#define PLATFORM_COMPILER_VERSION_EQ(x, y, z) (PLATFORM_COMPILER_VERSION == PLATFORM_COMPILER_VERSION_INT(x, y, z))
#define PLATFORM_COMPILER_VERSION_GE(x, y, z) (PLATFORM_COMPILER_VERSION >= PLATFORM_COMPILER_VERSION_INT(x, y, z))
#define PLATFORM_COMPILER_VERSION_GT(x, y, z) (PLATFORM_COMPILER_VERSION > PLATFORM_COMPILER_VERSION_INT(x, y, z))
#define PLATFORM_COMPILER_VERSION_LE(x, y, z) (PLATFORM_COMPILER_VERSION <= PLATFORM_COMPILER_VERSION_INT(x, y, z))
#define PLATFORM_COMPILER_VERSION_LT(x, y, z) (PLATFORM_COMPILER_VERSION < PLATFORM_COMPILER_VERSION_INT(x, y, z))
#define PLATFORM_COMPILER_IDSTR                                     \
  "|COMPILER_FAMILY:" GASNETRS_QUOTE(PLATFORM_COMPILER_FAMILYNAME) \
  "|COMPILER_VERSION:" PLATFORM_COMPILER_VERSION_STR                \
  "|COMPILER_FAMILYID:" GASNETRS_QUOTE(PLATFORM_COMPILER_FAMILYID) "|"

#ifdef __cplusplus
#define PLATFORM_COMPILER_CXX_LANGLVL __cplusplus
#else
#define PLATFORM_COMPILER_C_LANGLVL __STDC_VERSION__
#endif

#ifndef __linux__
#error "These headers are for Linux."
#endif
#define PLATFORM_OS_LINUX 1
#define PLATFORM_OS_FAMILYNAME LINUX

#if !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "These headers are for 64-bit little-endian processors."
#endif
#define PLATFORM_ARCH_64 1
#define PLATFORM_ARCH_LITTLE_ENDIAN 1

#if defined(__x86_64__)
#define PLATFORM_ARCH_X86_64 1
#define PLATFORM_ARCH_FAMILYNAME X86_64
#elif defined(__aarch64__)
#define PLATFORM_ARCH_AARCH64 1
#define PLATFORM_ARCH_FAMILYNAME AARCH64
#elif defined(__powerpc64__)
#define PLATFORM_ARCH_POWERPC 1
#define PLATFORM_ARCH_FAMILYNAME POWERPC
#else
#error "These headers are for x86-64, aarch64 and ppc64le."
#endif

#endif
