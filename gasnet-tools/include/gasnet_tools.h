/* Timers, atomics, locks, annotations and system queries that need no communication. Works with or without
 * gasnetex.h. */
#ifndef _INCLUDED_GASNET_TOOLS_H
#define _INCLUDED_GASNET_TOOLS_H

#include "gasnet_config.h"
#include "gasnet_portable_platform.h"

/* Clients rely on getting these through us. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

#if defined(GASNETT_THREAD_SAFE) || defined(GASNET_PAR) || defined(GASNET_PARSYNC)
#undef GASNETT_THREAD_SAFE
#define GASNETT_THREAD_SAFE 1
#define GASNETT_THREAD_MODEL PAR
#else
#undef GASNETT_THREAD_SINGLE
#define GASNETT_THREAD_SINGLE 1
#define GASNETT_THREAD_MODEL SEQ
#endif

#include "gasnetrs/tools_annotations.h"
#include "gasnetrs/tools_sanitizer.h"
#include "gasnetrs/tools_atomics.h"
#include "gasnetrs/tools_constants.h"
#include "gasnetrs/tools_system.h"
#include "gasnetrs/tools_threads.h"
#include "gasnetrs/tools_trace.h"
#include "gasnetrs/tools_aliases.h"

#endif
