/* Tracing and statistics, which this library does not collect. Part of gasnet_tools.h. */
#ifndef GASNETRS_TOOLS_TRACE_H
#define GASNETRS_TOOLS_TRACE_H

/* A function, so that formats are still checked. Clients take its address. */
GASNETT_FORMAT_PRINTF(_gasnett_trace_printf_noop, 1, 2,
static __inline__ void _gasnett_trace_printf_noop(const char *_format, ...)) { (void)_format; }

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

#define GASNETT_STATS_PRINTF _gasnett_trace_printf_noop
#define GASNETT_STATS_PRINTF_FORCE _gasnett_trace_printf_noop
#define GASNETT_STATS_GETMASK() ""
#define GASNETT_STATS_SETMASK(mask) ((void)(mask))
#define GASNETT_STATS_DUMP(reset) ((void)(reset))

#endif
