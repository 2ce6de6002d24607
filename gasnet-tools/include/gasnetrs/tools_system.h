/* Time, the environment, the process and fatal errors. Part of gasnet_tools.h. */
#ifndef GASNETRS_TOOLS_SYSTEM_H
#define GASNETRS_TOOLS_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

#include "tools_annotations.h"

GASNETT_BEGIN_EXTERNC

/* A tick is a nanosecond of the monotonic clock. */
typedef uint64_t gasnett_tick_t;
#define GASNETT_TICK_MIN ((gasnett_tick_t)0)
#define GASNETT_TICK_MAX ((gasnett_tick_t)UINT64_MAX)
gasnett_tick_t gasnett_ticks_now(void);
#define gasnett_ticks_to_ns(ticks) ((uint64_t)(ticks))
#define gasnett_ticks_to_us(ticks) ((uint64_t)(ticks) / 1000)
double gasnett_tick_granularityus(void);
double gasnett_tick_overheadus(void);
uint64_t gasnett_gettimeofday_us(void);
int gasnett_nsleep(uint64_t _nanoseconds);

char *gasnett_format_number(int64_t _value, char *_buffer, size_t _capacity, int _is_size);
int64_t gasnett_parse_int(const char *_text, uint64_t _size_unit);
void gasnett_setenv(const char *_name, const char *_value);
void gasnett_unsetenv(const char *_name);
char *gasnett_getenv(const char *_name);
char *gasnett_getenv_withdefault(const char *_name, const char *_default);
int gasnett_getenv_yesno_withdefault(const char *_name, int _default);
int64_t gasnett_getenv_int_withdefault(const char *_name, int64_t _default, uint64_t _size_unit);
double gasnett_getenv_dbl_withdefault(const char *_name, double _default);
int gasnett_verboseenv(void);
void gasnett_envstr_display(const char *_name, const char *_value, int _is_default);
void gasnett_envint_display(const char *_name, int64_t _value, int _is_default, int _is_size);
void gasnett_envdbl_display(const char *_name, double _value, int _is_default);

const char *gasnett_gethostname(void);
const char *gasnett_exe_name(void);
int gasnett_cpu_count(void);
uint64_t gasnett_getPhysMemSz(int _failure_is_fatal);
#define gasnett_isLittleEndian() (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#ifdef GASNET_DEBUG
#define gasnett_performance_warning_str() "        This is a debug build: do not use it to measure speed.\n"
#else
#define gasnett_performance_warning_str() ""
#endif
uint64_t gasnett_release_version(void);
const char *gasnett_release_version_str(void);

#define GASNETT_SET_AFFINITY_SUPPORT 1
int gasnett_set_affinity(int _cpu);
void gasnett_sched_yield(void);
void gasnett_flush_streams(void);
void gasnett_close_streams(void);
void gasnett_killmyprocess(int _status) GASNETT_NORETURN;
typedef void (*gasnett_sighandlerfn_t)(int);
gasnett_sighandlerfn_t gasnett_reghandler(int _signal, gasnett_sighandlerfn_t _handler);
int gasnett_maximize_rlimit(int _resource, const char *_name);
int gasnett_maximize_rlimits(void);

uint64_t gasnett_checksum(const void *_bytes, int _count);
size_t gasnett_count0s(const void *_bytes, size_t _count);
size_t gasnett_count0s_copy(void *GASNETT_RESTRICT _to, const void *GASNETT_RESTRICT _from, size_t _count);
int gasnett_count0s_uint32_t(uint32_t _word);
int gasnett_count0s_uint64_t(uint64_t _word);
#define gasnett_count0s_uintptr_t(word) gasnett_count0s_uint64_t(word)

/* The names of the GEX_DT_, GEX_OP_ or GEX_TI_ bits. Each returns the bytes needed, and stores nothing in a null
 * buffer. */
size_t gasnett_format_dt(char *_buffer, uint32_t _types);
size_t gasnett_format_op(char *_buffer, uint32_t _operations);
size_t gasnett_format_ti(char *_buffer, uint32_t _fields);

/* Non-contiguous transfers as text, in a buffer of the size that the matching _bufsz call gives. */
size_t gasnetrs_description_size(size_t _items);
#define gasnett_format_memveclist_bufsz(count) gasnetrs_description_size(count)
#define gasnett_format_addrlist_bufsz(count) gasnetrs_description_size(count)
#define gasnett_format_putsgets_bufsz(levels) gasnetrs_description_size(levels)
void gasnett_format_memveclist(char *_buffer, size_t _count, const void *_memvecs);
void gasnett_format_addrlist(char *_buffer, size_t _count, void *const _starts[], size_t _bytes);
void gasnett_format_putsgets(char *_buffer, void *_unused, const void *_team, uint32_t _rank, const void *_to,
                             const ptrdiff_t _to_strides[], const void *_from, const ptrdiff_t _from_strides[],
                             size_t _element, const size_t _counts[], size_t _levels);

/* `_function` may be null. */
GASNETT_FORMAT_PRINTF(gasnetrs_fatal_at, 4, 5,
void gasnetrs_fatal_at(const char *_function, const char *_file, int _line, const char *_format, ...)) GASNETT_NORETURN;
#define gasnett_fatalerror(...) gasnetrs_fatal_at(GASNETT_CURRENT_FUNCTION, __FILE__, __LINE__, __VA_ARGS__)
#define gasnett_fatalerror_nopos(...) gasnetrs_fatal_at(NULL, NULL, 0, __VA_ARGS__)
/* The result comes from malloc. */
char *gasnetrs_describe_location(const char *_function, const char *_file, int _line);
#define gasnett_current_loc gasnetrs_describe_location(GASNETT_CURRENT_FUNCTION, __FILE__, __LINE__)

typedef struct {
  const char *name;
  int (*fnp)(int _fd);
  int threadsupport;
} gasnett_backtrace_type_t;
void gasnett_backtrace_init(const char *_program);
int gasnett_print_backtrace(int _fd);
extern int (*gasnett_print_backtrace_ifenabled)(int _fd);
void gasnett_freezeForDebuggerNow(volatile int *_flag, const char *_flag_name);
void gasnett_freezeForDebuggerErr(void);

/* A client may define these. */
extern gasnett_backtrace_type_t gasnett_backtrace_user;
extern const char *gasnet_max_segsize_str;
extern uint64_t gasnet_max_segsize;

GASNETT_END_EXTERNC

#endif
