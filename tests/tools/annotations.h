/* The part of behaviour.c about hints to the compiler. */
#include "check.h"

GASNETT_INLINE(twice) GASNETT_CONST
int twice(int value) { return 2 * value; }

GASNETT_NEVER_INLINE(steps_from, static int steps_from(int start)) {
  int steps = 0;
  gasnett_assume(start < 2);
  switch (start) {
    case 0: steps++; GASNETT_FALLTHROUGH
    case 1: steps++; break;
    default: gasnett_unreachable();
  }
  return steps;
}

GASNETT_COLD GASNETT_USED static void give_up(void) GASNETT_NORETURN;
GASNETT_NORETURNP(give_up)
static void give_up(void) { abort(); }

GASNETT_MALLOC GASNETT_WARN_UNUSED_RESULT static char *copy_of(const char *GASNETT_RESTRICT text) { return strdup(text); }
GASNETT_MALLOCP(copy_of)

GASNETT_HOT GASNETT_PURE static char first_of(const char *text) { return *text; }
GASNETT_PUREP(first_of)

GASNETT_DEPRECATED void never_called(void);
GASNETT_FORMAT_PRINTF_FUNCPTR(print, 2, 3, static int (*print)(char *, const char *, ...)) = sprintf;

static void annotations(void) {
  char *text = copy_of("old");
  if_pf(print(text, "%d", 7) != 1) give_up();
  if_pt(text) CHECK(first_of(text) == '7' && !strcmp(GASNETT_CURRENT_FUNCTION, "annotations"));
  free(text);
  int evaluated = 0;
  CHECK(twice(steps_from(0)) == 4 && gasnett_constant_p(3));
  CHECK(GASNETT_PREDICT_FALSE((uint64_t)1 << 40) && !GASNETT_PREDICT_TRUE(0));
  GASNETT_UNUSED_ARGS8(evaluated++, evaluated++, evaluated++, evaluated++, evaluated++, evaluated++, evaluated++, evaluated++);
  CHECK(evaluated == 8);
  char *location = gasnett_current_loc;
  CHECK(strstr(location, "annotations()") && strstr(location, "annotations.h:"));
  free(location);
  GASNETT_TRACE_PRINTF("unseen %d", 1);
  CHECK(!GASNETT_TRACE_ENABLED && !*GASNETT_STATS_GETMASK());
}
