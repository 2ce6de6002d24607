/* What stable Rust cannot define: variadic functions, and data that a client may replace. */
#define _GNU_SOURCE 1
#include <stdarg.h>
#include <stdio.h>

#include "gasnetrs/tools_system.h"
#include "gasnetrs/tools_trace.h"

void gasnetrs_abort_with(const char *text) GASNETT_NORETURN;
void gasnetrs_log_note(gasnetrs_log_t log, int is_forced, const char *text);
int gasnetrs_print_backtrace_if_enabled(int fd);

__attribute__((weak)) gasnett_backtrace_type_t gasnett_backtrace_user;
__attribute__((weak)) const char *gasnet_max_segsize_str;
__attribute__((weak)) uint64_t gasnet_max_segsize;
int (*gasnett_print_backtrace_ifenabled)(int fd) = gasnetrs_print_backtrace_if_enabled;

#define LOCATION "%s() at %s:%d"

void gasnetrs_fatal_at(const char *function, const char *file, int line, const char *format, ...) {
  char text[4096];
  int used = function ? snprintf(text, sizeof text / 2, "in " LOCATION ": ", function, file, line) : 0;
  if (used >= (int)sizeof text / 2) used = sizeof text / 2 - 1;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, sizeof text - used, format, arguments);
  va_end(arguments);
  gasnetrs_abort_with(text);
}

char *gasnetrs_describe_location(const char *function, const char *file, int line) {
  char *text;
  if (asprintf(&text, LOCATION, function, file, line) < 0) gasnetrs_abort_with("gasnett_current_loc: out of memory");
  return text;
}

#define NOTE_WRITER(name, log, is_forced)                  \
  void name(const char *format, ...) {                     \
    if (!gasnetrs_log_takes_notes(log, is_forced)) return; \
    char text[4096];                                       \
    va_list arguments;                                     \
    va_start(arguments, format);                           \
    vsnprintf(text, sizeof text, format, arguments);       \
    va_end(arguments);                                     \
    gasnetrs_log_note(log, is_forced, text);               \
  }

NOTE_WRITER(gasnetrs_trace_printf, GASNETRS_TRACE_LOG, 0)
NOTE_WRITER(gasnetrs_trace_printf_force, GASNETRS_TRACE_LOG, 1)
NOTE_WRITER(gasnetrs_stats_printf, GASNETRS_STATS_LOG, 0)
NOTE_WRITER(gasnetrs_stats_printf_force, GASNETRS_STATS_LOG, 1)
