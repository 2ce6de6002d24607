/* The client's side of tracing and statistics. Part of gasnet_tools.h. */
#ifndef GASNETRS_TOOLS_TRACE_H
#define GASNETRS_TOOLS_TRACE_H

GASNETT_BEGIN_EXTERNC

/* A function, so that formats are still checked. Clients take its address. */
GASNETT_FORMAT_PRINTF(_gasnett_trace_printf_noop, 1, 2,
static __inline__ void _gasnett_trace_printf_noop(const char *_format, ...)) { (void)_format; }

typedef enum { GASNETRS_TRACE_LOG, GASNETRS_STATS_LOG } gasnetrs_log_t;

int gasnetrs_log_takes_notes(gasnetrs_log_t _log, int _is_forced);
const char *gasnetrs_log_mask(gasnetrs_log_t _log);
void gasnetrs_set_log_mask(gasnetrs_log_t _log, const char *_mask);
void gasnetrs_trace_printf(const char *_format, ...) __attribute__((__format__(__printf__, 1, 2)));
void gasnetrs_trace_printf_force(const char *_format, ...) __attribute__((__format__(__printf__, 1, 2)));
void gasnetrs_stats_printf(const char *_format, ...) __attribute__((__format__(__printf__, 1, 2)));
void gasnetrs_stats_printf_force(const char *_format, ...) __attribute__((__format__(__printf__, 1, 2)));
void gasnetrs_dump_statistics(int _resets);
int gasnetrs_traces_local(void);
void gasnetrs_set_traces_local(int _is_on);
void gasnetrs_set_source_line(const char *_file, unsigned _line);
const char *gasnetrs_source_file(void);
unsigned gasnetrs_source_line(void);
void gasnetrs_freeze_source_line(int _change);

GASNETT_END_EXTERNC

#ifdef GASNET_TRACE
#define GASNETT_TRACE_ENABLED gasnetrs_log_takes_notes(GASNETRS_TRACE_LOG, 0)
#define GASNETT_TRACE_PRINTF gasnetrs_trace_printf
#define GASNETT_TRACE_PRINTF_FORCE gasnetrs_trace_printf_force
#define GASNETT_TRACE_GETMASK() gasnetrs_log_mask(GASNETRS_TRACE_LOG)
#define GASNETT_TRACE_SETMASK(mask) gasnetrs_set_log_mask(GASNETRS_TRACE_LOG, mask)
#define GASNETT_TRACE_GET_TRACELOCAL() gasnetrs_traces_local()
#define GASNETT_TRACE_SET_TRACELOCAL(on) gasnetrs_set_traces_local(on)
#define GASNETT_TRACE_SETSOURCELINE(file, line) gasnetrs_set_source_line(file, line)
#define GASNETT_TRACE_GETSOURCELINE(file, line) \
  ((void)(*(file) = gasnetrs_source_file()), (void)(*(line) = gasnetrs_source_line()))
#define GASNETT_TRACE_FREEZESOURCELINE() gasnetrs_freeze_source_line(1)
#define GASNETT_TRACE_UNFREEZESOURCELINE() gasnetrs_freeze_source_line(-1)
#else
#define GASNETT_TRACE_ENABLED 0
#define GASNETT_TRACE_PRINTF _gasnett_trace_printf_noop
#define GASNETT_TRACE_PRINTF_FORCE _gasnett_trace_printf_noop
#define GASNETT_TRACE_GETMASK() ""
#define GASNETT_TRACE_SETMASK(mask) ((void)(mask))
#define GASNETT_TRACE_GET_TRACELOCAL() 0
#define GASNETT_TRACE_SET_TRACELOCAL(on) ((void)(on))
#define GASNETT_TRACE_SETSOURCELINE(file, line) ((void)sizeof(file), (void)sizeof(line))
#define GASNETT_TRACE_GETSOURCELINE(file, line) ((void)(*(file) = NULL), (void)(*(line) = 0))
#define GASNETT_TRACE_FREEZESOURCELINE() ((void)0)
#define GASNETT_TRACE_UNFREEZESOURCELINE() ((void)0)
#endif

#ifdef GASNET_STATS
#define GASNETT_STATS_PRINTF gasnetrs_stats_printf
#define GASNETT_STATS_PRINTF_FORCE gasnetrs_stats_printf_force
#define GASNETT_STATS_GETMASK() gasnetrs_log_mask(GASNETRS_STATS_LOG)
#define GASNETT_STATS_SETMASK(mask) gasnetrs_set_log_mask(GASNETRS_STATS_LOG, mask)
#define GASNETT_STATS_DUMP(reset) gasnetrs_dump_statistics(reset)
#else
#define GASNETT_STATS_PRINTF _gasnett_trace_printf_noop
#define GASNETT_STATS_PRINTF_FORCE _gasnett_trace_printf_noop
#define GASNETT_STATS_GETMASK() ""
#define GASNETT_STATS_SETMASK(mask) ((void)(mask))
#define GASNETT_STATS_DUMP(reset) ((void)(reset))
#endif

#endif
