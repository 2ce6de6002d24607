/* What the cases of the conformance suite share. conformance.c explains how to run them. */
#ifndef HARNESS_H
#define HARNESS_H

#include <gasnet.h>
#include <gasnet_coll.h>
#include <gasnet_mk.h>
#include <gasnet_ratomic.h>
#include <gasnet_tools.h>
#include <gasnet_vis.h>

#define MOST_RANKS 64
#define SEGMENT_BYTES ((size_t)4 << 20)
#define HALF (SEGMENT_BYTES / 2)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

extern gex_Client_t client;
extern gex_EP_t endpoint;
extern gex_TM_t world;
extern gex_Segment_t segment;
/* The ranks form a ring. Most cases write to `next`, so that only `previous` writes to this rank. */
extern gex_Rank_t me, ranks, next, previous;
/* Each rank's SEGMENT_BYTES of remotely accessible memory, at its owner's address. */
extern char *base[MOST_RANKS];
extern int started_as_gasnet1, deferred_threads;
/* What gasnet_client_attach_hook was told. */
extern gex_Memvec_t hooked_segment;

/* Every rank runs the body, with a barrier before and after. */
#define CASE(family, name) DEFINE_CASE(family, name, 1)
/* A case that runs only when named in full, because it is slow or ends the job. */
#define NAMED_CASE(family, name) DEFINE_CASE(family, name, 0)
#define DEFINE_CASE(family, name, by_default)                             \
  static void family##_##name(void);                                      \
  __attribute__((constructor)) static void add_##family##_##name(void) { \
    add_case(#family, #family "." #name, family##_##name, by_default);    \
  }                                                                       \
  static void family##_##name(void)
void add_case(const char *family, const char *name, void (*run)(void), int by_default);

/* Defines a handler and `name`, its index. The last arguments are the handler's parameters. */
#define HANDLER(name, flags, argument_count, ...)                                   \
  static gex_AM_Index_t name;                                                       \
  static void name##_handler(__VA_ARGS__);                                          \
  __attribute__((constructor)) static void add_##name(void) {                       \
    name = add_handler((gex_AM_Fn_t)name##_handler, flags, argument_count, #name); \
  }                                                                                 \
  static void name##_handler(__VA_ARGS__)
gex_AM_Index_t add_handler(gex_AM_Fn_t function, gex_Flags_t flags, unsigned argument_count, const char *name);
#define SHORT_REQUEST (GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST)
#define SHORT_REPLY (GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REPLY)
#define MEDIUM_REQUEST (GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST)
#define MEDIUM_REPLY (GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REPLY)
#define UNUSED __attribute__((unused))

void fail(const char *file, int line, const char *format, ...) __attribute__((noreturn, format(printf, 3, 4)));
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQUAL(found, expected) check_equal(__FILE__, __LINE__, #found, (int64_t)(found), (int64_t)(expected))
#define CHECK_OK(call) CHECK_EQUAL(call, GASNET_OK)
void check_equal(const char *file, int line, const char *what, int64_t found, int64_t expected);

/* A stream of bytes that depends on the seed and on the position. */
void fill(void *bytes, size_t count, uint64_t seed);
#define CHECK_BYTES(bytes, count, seed) check_bytes(__FILE__, __LINE__, bytes, count, seed)
void check_bytes(const char *file, int line, const void *bytes, size_t count, uint64_t seed);
/* From malloc, and filled. */
char *filled(size_t count, uint64_t seed);
/* A seeded number from 0 to bound - 1. */
size_t draw(uint64_t *state, size_t bound);

typedef gasnett_strongatomic32_t counter_t;
void count_one(counter_t *counter);
/* Waits until the counter reaches `count`, and takes that much off it. */
void await_count(counter_t *counter, uint32_t count);

void barrier(void);
void sleep_ms(unsigned milliseconds);
gex_Rank_t sender_of(gex_Token_t token);
/* Collective: gives every rank each rank's address. */
void share_address(void *mine, char *all[]);
/* Collective: a team without scratch space. */
gex_TM_t split(gex_TM_t parent, int color, int key);
void destroy_team(gex_TM_t team);

#endif
