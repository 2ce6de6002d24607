/* GASNet-EX: jobs, active messages, put and get, events and locks. Names that begin with gasnetrs_ or GASNETRS_ are
 * private. */
#ifndef _GASNETEX_H
#define _GASNETEX_H

/* A mode may arrive defined as nothing, and clients test it with #if. */
#if defined(GASNET_SEQ) + defined(GASNET_PAR) + defined(GASNET_PARSYNC) != 1
#error "define exactly one of GASNET_SEQ, GASNET_PAR and GASNET_PARSYNC, as gasnetcc and the .pc and .mak files do"
#elif defined(GASNET_SEQ)
#undef GASNET_SEQ
#define GASNET_SEQ 1
#define GASNETRS_THREADS "SEQ"
#elif defined(GASNET_PAR)
#undef GASNET_PAR
#define GASNET_PAR 1
#define GASNETRS_THREADS "PAR"
#else
#undef GASNET_PARSYNC
#define GASNET_PARSYNC 1
#define GASNETRS_THREADS "PARSYNC"
#endif

#include <gasnet_conduit.h>

#include "gasnet_fwd.h"
#include "gasnet_tools.h"

#if defined(GASNET_SEGMENT_FAST) + defined(GASNET_SEGMENT_LARGE) + defined(GASNET_SEGMENT_EVERYTHING) != 1
#error "define at most one of GASNET_SEGMENT_FAST, GASNET_SEGMENT_LARGE and GASNET_SEGMENT_EVERYTHING"
#elif defined(GASNET_SEGMENT_FAST)
#define GASNETRS_SEGMENT "FAST"
#elif defined(GASNET_SEGMENT_LARGE)
#define GASNETRS_SEGMENT "LARGE"
#else
#define GASNETRS_SEGMENT "EVERYTHING"
#endif

#define GASNETRS_INLINE static __inline__ __attribute__((__always_inline__, __unused__))

GASNETT_BEGIN_EXTERNC
#include "gasnetrs/job.h"
#include "gasnetrs/objects.h"
#include "gasnetrs/events.h"
#include "gasnetrs/messages.h"
#include "gasnetrs/transfers.h"
#include "gasnetrs/locks.h"
#include "gasnetrs/barrier.h"
#include "gasnetrs/team_making.h"
GASNETT_END_EXTERNC

#endif
