/* Short, Medium and Long messages with every argument count, and payloads up to the limits. */
#include "harness.h"

#define EACH0(f)
#define EACH1(f) f(0)
#define EACH2(f) EACH1(f) f(1)
#define EACH3(f) EACH2(f) f(2)
#define EACH4(f) EACH3(f) f(3)
#define EACH5(f) EACH4(f) f(4)
#define EACH6(f) EACH5(f) f(5)
#define EACH7(f) EACH6(f) f(6)
#define EACH8(f) EACH7(f) f(7)
#define EACH9(f) EACH8(f) f(8)
#define EACH10(f) EACH9(f) f(9)
#define EACH11(f) EACH10(f) f(10)
#define EACH12(f) EACH11(f) f(11)
#define EACH13(f) EACH12(f) f(12)
#define EACH14(f) EACH13(f) f(13)
#define EACH15(f) EACH14(f) f(14)
#define EACH16(f) EACH15(f) f(15)
#define EVERY_COUNT(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15) f(16)

/* Expands the argument lists before `macro` counts them. */
#define CALL(macro, ...) macro(__VA_ARGS__)
#define PARAMETER(i) , gex_AM_Arg_t a##i
#define ARGUMENT(i) , argument(me, i)
#define CHECK_ARGUMENT(i) CHECK_EQUAL(a##i, argument(sender_of(token), i));

enum category { SHORT, MEDIUM, LONG };
static counter_t replies;
static size_t bytes_sent;

static gex_AM_Arg_t argument(gex_Rank_t sender, unsigned position) {
  return (gex_AM_Arg_t)(0x9e3779b9u * (position + 1) + sender);
}

/* Checks what arrived, and says whether it needs a reply. */
static int arrived(gex_Token_t token, void *payload, size_t bytes, int *is_long) {
  gex_Token_Info_t info;
  const gex_TI_t wanted = GEX_TI_SRCRANK | GEX_TI_IS_REQ | GEX_TI_IS_LONG;
  CHECK_EQUAL(gex_Token_Info(token, &info, wanted) & wanted, wanted);
  CHECK_EQUAL(info.gex_srcrank, info.gex_is_req ? previous : next);
  CHECK_BYTES(payload, bytes, bytes + (info.gex_is_req ? previous : me));
  if (info.gex_is_long) CHECK(payload == base[me] + (info.gex_is_req ? 1 : HALF + 3));
  else if (bytes) CHECK_EQUAL((uintptr_t)payload % 8, 0);
  *is_long = info.gex_is_long;
  if (!info.gex_is_req) {
    CHECK_EQUAL(bytes, bytes_sent);
    count_one(&replies);
  }
  return info.gex_is_req;
}

/* Requests use the numbered calls, and replies those that count their arguments. */
#define ECHO(n)                                                                                                      \
  HANDLER(short##n, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQREP, n, gex_Token_t token EACH##n(PARAMETER)) {               \
    int is_long;                                                                                                     \
    EACH##n(CHECK_ARGUMENT)                                                                                          \
    if (arrived(token, NULL, 0, &is_long)) CALL(gex_AM_ReplyShort, token, short##n, 0 EACH##n(ARGUMENT));            \
  }                                                                                                                  \
  HANDLER(payload##n, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQREP, n, gex_Token_t token, void *data,                    \
          size_t bytes EACH##n(PARAMETER)) {                                                                         \
    int is_long;                                                                                                     \
    EACH##n(CHECK_ARGUMENT)                                                                                          \
    if (!arrived(token, data, bytes, &is_long)) return;                                                              \
    char *const to = base[previous] + HALF + 3;                                                                      \
    if (is_long) CALL(gex_AM_ReplyLong, token, payload##n, data, bytes, to, GEX_EVENT_NOW, 0 EACH##n(ARGUMENT));     \
    else CALL(gex_AM_ReplyMedium, token, payload##n, data, bytes, GEX_EVENT_NOW, 0 EACH##n(ARGUMENT));               \
  }                                                                                                                  \
  static int request##n(enum category category, void *data, size_t bytes, gex_Event_t *local) {                      \
    if (category == SHORT) return CALL(gex_AM_RequestShort##n, world, next, short##n, 0 EACH##n(ARGUMENT));          \
    if (category == MEDIUM) return CALL(gex_AM_RequestMedium##n, world, next, payload##n, data, bytes, local,        \
                                        0 EACH##n(ARGUMENT));                                                        \
    return CALL(gex_AM_RequestLong##n, world, next, payload##n, data, bytes, base[next] + 1, local,                  \
                0 EACH##n(ARGUMENT));                                                                                \
  }
EVERY_COUNT(ECHO)

#define NAME_REQUEST(n) request##n,
static int (*const request[])(enum category, void *, size_t, gex_Event_t *) = {EVERY_COUNT(NAME_REQUEST)};

/* Spoils the source as soon as local completion allows. */
static void echo(enum category category, unsigned arguments, size_t bytes, gex_Event_t *local) {
  char *data = filled(bytes, bytes + me);
  bytes_sent = bytes;
  CHECK_EQUAL(request[arguments](category, data, bytes, local), 0);
  if (local == GEX_EVENT_GROUP) gex_NBI_Wait(GEX_EC_AM, 0);
  else if (local != GEX_EVENT_NOW) gex_Event_Wait(*local);
  fill(data, bytes, 0xbad);
  await_count(&replies, 1);
  free(data);
}

static size_t medium_limit(unsigned arguments) {
  return MIN(gex_AM_MaxRequestMedium(world, next, GEX_EVENT_NOW, 0, arguments),
             gex_AM_MaxReplyMedium(world, next, GEX_EVENT_NOW, 0, arguments));
}

CASE(messages, every_argument_count) {
  CHECK_EQUAL(gex_AM_MaxArgs(), COUNT(request) - 1);
  for (unsigned arguments = 0; arguments < COUNT(request); arguments++) {
    echo(SHORT, arguments, 0, GEX_EVENT_NOW);
    echo(MEDIUM, arguments, 3 * arguments, GEX_EVENT_NOW);
    echo(MEDIUM, arguments, medium_limit(arguments), GEX_EVENT_NOW);
    echo(LONG, arguments, 100 * arguments, GEX_EVENT_NOW);
  }
}

/* Sizes around each power of two, where a protocol is likely to change. */
static void echo_sizes(enum category category, size_t limit) {
  for (size_t power = 1; power <= limit; power *= 2) {
    for (size_t bytes = power - 1; bytes <= MIN(power + 1, limit); bytes += power > 65536 ? 2 : 1) {
      echo(category, bytes % 17, bytes, GEX_EVENT_NOW);
    }
  }
}

CASE(messages, medium_sizes) { echo_sizes(MEDIUM, medium_limit(16)); }

CASE(messages, long_sizes) { echo_sizes(LONG, MIN(gex_AM_LUBReplyLong(), HALF / 2)); }

CASE(messages, local_completion) {
  gex_Event_t event;
  for (int round = 0; round < 2; round++) {
    gex_Event_t *local = round ? GEX_EVENT_GROUP : &event;
    echo(MEDIUM, 1, 9, local);
    echo(MEDIUM, 2, gex_AM_LUBReplyMedium(), local);
    echo(LONG, 3, 9, local);
    echo(LONG, 4, 300000, local);
  }
}

CASE(messages, limits_are_consistent) {
  size_t least = SIZE_MAX;
  for (gex_Rank_t rank = 0; rank < ranks; rank++) {
    for (unsigned arguments = 1; arguments <= 16; arguments++) {
      const size_t limit = gex_AM_MaxRequestMedium(world, rank, GEX_EVENT_NOW, 0, arguments);
      CHECK(limit <= gex_AM_MaxRequestMedium(world, rank, GEX_EVENT_NOW, 0, arguments - 1));
      CHECK(gex_AM_MaxRequestLong(world, rank, GEX_EVENT_GROUP, 0, arguments) >= gex_AM_LUBRequestLong());
      CHECK(gex_AM_MaxReplyLong(world, rank, NULL, 0, arguments) >= gex_AM_LUBReplyLong());
      least = MIN(least, limit);
    }
  }
  CHECK_EQUAL(gex_AM_MaxRequestMedium(world, GEX_RANK_INVALID, GEX_EVENT_NOW, 0, 16), least);
  CHECK(gex_AM_LUBRequestMedium() >= 512 && gex_AM_LUBRequestMedium() <= least);
}

CASE(messages, arguments_are_evaluated_once) {
  int evaluations = 0;
  bytes_sent = 0;
  gex_AM_RequestShort((evaluations++, world), next, short1, 0, argument(me, 0));
  await_count(&replies, 1);
  gex_AM_RequestShort(world, next, short1, 0, (evaluations++, argument(me, 0)));
  await_count(&replies, 1);
  CHECK_EQUAL(evaluations, 2);
}
