/* Versions, sizes and the small unprefixed macros that clients expect. Part of gasnet_tools.h. */
#ifndef GASNETRS_TOOLS_CONSTANTS_H
#define GASNETRS_TOOLS_CONSTANTS_H

#define GASNETT_SPEC_VERSION_MAJOR 1
#define GASNETT_SPEC_VERSION_MINOR 20

#define GASNETT_RELEASE_VERSION_MAJOR GASNET_RELEASE_VERSION_MAJOR
#define GASNETT_RELEASE_VERSION_MINOR GASNET_RELEASE_VERSION_MINOR
#define GASNETT_RELEASE_VERSION_PATCH GASNET_RELEASE_VERSION_PATCH

/* Where kernels differ in page size, the largest in use: it is a multiple of the others. */
#if defined(PLATFORM_ARCH_X86_64)
#define GASNETT_SYSTEM_TUPLE "x86_64-pc-linux-gnu"
#define GASNETT_CACHE_LINE_BYTES 64
#define GASNETT_PAGESHIFT 12
#define GASNET_PAGESIZE 4096
#else
#if defined(PLATFORM_ARCH_AARCH64)
#define GASNETT_SYSTEM_TUPLE "aarch64-unknown-linux-gnu"
#else
#define GASNETT_SYSTEM_TUPLE "powerpc64le-unknown-linux-gnu"
#endif
#define GASNETT_CACHE_LINE_BYTES 128
#define GASNETT_PAGESHIFT 16
#define GASNET_PAGESIZE 65536
#endif
#define GASNETT_PAGESIZE GASNET_PAGESIZE

/* The library has no limit on threads. Clients cap their thread pools by the first number, so it is large, and
 * allocate pinned memory by the second, so it is modest. */
#define GASNETI_MAX_THREADS 65535
#define GASNETT_MAX_THREADS 256

#ifdef GASNET_DEBUG
#define GASNETRS_DEBUG_WORD "debug"
#else
#define GASNETRS_DEBUG_WORD "nodebug"
#endif
#define GASNETT_CONFIG_STRING                                                                          \
  "RELEASE=" GASNETRS_QUOTE(GASNETI_RELEASE_VERSION) ",SPEC=" GASNETRS_QUOTE(GASNETT_SPEC_VERSION_MAJOR) \
  "." GASNETRS_QUOTE(GASNETT_SPEC_VERSION_MINOR) ",PTR=64bit," GASNETRS_DEBUG_WORD "," GASNETRS_QUOTE(GASNETT_THREAD_MODEL)

/* A client's own configure script may have defined any of these. */
#ifndef HAVE_PTHREAD_H
#define HAVE_PTHREAD_H 1
#endif
#ifndef SIZEOF_INT
#define SIZEOF_INT 4
#endif
#ifndef SIZEOF_LONG
#define SIZEOF_LONG 8
#endif
#ifndef SIZEOF_SIZE_T
#define SIZEOF_SIZE_T 8
#endif
#ifndef SIZEOF_VOID_P
#define SIZEOF_VOID_P 8
#endif
#ifndef PRIuSZ
#define PRIuSZ "zu"
#endif
#ifndef PRIdSZ
#define PRIdSZ "zd"
#endif
#ifndef PRIxSZ
#define PRIxSZ "zx"
#endif
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#endif
#ifndef MAX
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif
#ifndef _STRINGIFY
#define _STRINGIFY(x) GASNETRS_QUOTE(x)
#endif
#ifndef _CONCAT
#define _CONCAT(a, b) GASNETRS_PASTE(a, b)
#endif

#endif
