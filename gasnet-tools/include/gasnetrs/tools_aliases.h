/* The original's private names for calls that it also offers in public. Clients use both. Part of gasnet_tools.h. */
#ifndef GASNETRS_TOOLS_ALIASES_H
#define GASNETRS_TOOLS_ALIASES_H

#define gasneti_gethostname gasnett_gethostname
#define gasneti_cpu_count gasnett_cpu_count
#define gasneti_getPhysMemSz gasnett_getPhysMemSz
#define gasneti_set_affinity gasnett_set_affinity
#define gasneti_sched_yield gasnett_sched_yield
#define gasneti_nsleep gasnett_nsleep
#define gasneti_fatalerror gasnett_fatalerror
#define gasneti_killmyprocess gasnett_killmyprocess
#define gasneti_flush_streams gasnett_flush_streams
#define gasneti_print_backtrace gasnett_print_backtrace
#define gasneti_reghandler gasnett_reghandler
#define gasneti_getenv gasnett_getenv
#define gasneti_getenv_withdefault gasnett_getenv_withdefault
#define gasneti_getenv_yesno_withdefault gasnett_getenv_yesno_withdefault
#define gasneti_getenv_int_withdefault gasnett_getenv_int_withdefault
#define gasneti_getenv_dbl_withdefault gasnett_getenv_dbl_withdefault
#define gasneti_setenv gasnett_setenv
#define gasneti_unsetenv gasnett_unsetenv
#define gasneti_parse_int gasnett_parse_int
#define gasneti_format_number gasnett_format_number
#define gasneti_tick_t gasnett_tick_t
#define gasneti_ticks_now gasnett_ticks_now
#define gasneti_ticks_to_ns gasnett_ticks_to_ns
#define gasneti_gettimeofday_us gasnett_gettimeofday_us
#define gasneti_local_mb gasnett_local_mb
#define gasneti_local_rmb gasnett_local_rmb
#define gasneti_local_wmb gasnett_local_wmb
#define gasneti_compiler_fence gasnett_compiler_fence
#define gasneti_spinloop_hint gasnett_spinloop_hint

#define gasneti_assert_always(condition) ((condition) ? (void)0 : gasnett_fatalerror("%s is false", #condition))
#ifdef GASNET_DEBUG
#define gasneti_assert gasneti_assert_always
#else
#define gasneti_assert(condition) ((void)0)
#endif

#endif
