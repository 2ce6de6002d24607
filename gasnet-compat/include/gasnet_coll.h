/* Collectives. Their buffers may lie anywhere, and a source may be the destination. */
#ifndef _GASNET_COLL_H
#define _GASNET_COLL_H

#include "gasnetex.h"

GASNETT_BEGIN_EXTERNC

/* Sets right[i] to left[i] (+) right[i]. */
typedef void (*gex_Coll_ReduceFn_t)(const void *_left, void *_right, size_t _count, const void *_data);

gex_Event_t gex_Coll_BroadcastNB(gex_TM_t _tm, gex_Rank_t _root, void *_to, const void *_from, size_t _bytes,
                                 gex_Flags_t _flags);
gex_Event_t gex_Coll_ReduceToOneNB(gex_TM_t _tm, gex_Rank_t _root, void *_to, const void *_from, gex_DT_t _type,
                                   size_t _size, size_t _count, gex_OP_t _operation, gex_Coll_ReduceFn_t _function,
                                   void *_data, gex_Flags_t _flags);
gex_Event_t gex_Coll_ReduceToAllNB(gex_TM_t _tm, void *_to, const void *_from, gex_DT_t _type, size_t _size,
                                   size_t _count, gex_OP_t _operation, gex_Coll_ReduceFn_t _function, void *_data,
                                   gex_Flags_t _flags);

/* The collectives of GASNet-1. `bytes` is the size of one member's block. */

typedef gex_TM_t gasnet_team_handle_t;
typedef gex_Event_t gasnet_coll_handle_t;
typedef uint32_t gasnet_image_t;

#define GASNET_TEAM_ALL ((gasnet_team_handle_t)gasnetrs_world)
#define GASNET_COLL_INVALID_HANDLE GEX_EVENT_INVALID

/* ALLSYNC adds a barrier. NOSYNC behaves as MYSYNC, and the other flags are hints that change nothing. */
#define GASNET_COLL_IN_NOSYNC (1 << 0)
#define GASNET_COLL_IN_MYSYNC (1 << 1)
#define GASNET_COLL_IN_ALLSYNC (1 << 2)
#define GASNET_COLL_OUT_NOSYNC (1 << 3)
#define GASNET_COLL_OUT_MYSYNC (1 << 4)
#define GASNET_COLL_OUT_ALLSYNC (1 << 5)
#define GASNET_COLL_LOCAL (1 << 7)
#define GASNET_COLL_DST_IN_SEGMENT (1 << 10)
#define GASNET_COLL_SRC_IN_SEGMENT (1 << 11)

gex_Event_t gasnet_coll_broadcast_nb(gex_TM_t _tm, void *_to, gasnet_image_t _root, const void *_from, size_t _bytes,
                                     int _flags);
gex_Event_t gasnet_coll_scatter_nb(gex_TM_t _tm, void *_to, gasnet_image_t _root, const void *_from, size_t _bytes,
                                   int _flags);
gex_Event_t gasnet_coll_gather_nb(gex_TM_t _tm, gasnet_image_t _root, void *_to, const void *_from, size_t _bytes,
                                  int _flags);
gex_Event_t gasnet_coll_gather_all_nb(gex_TM_t _tm, void *_to, const void *_from, size_t _bytes, int _flags);
gex_Event_t gasnet_coll_exchange_nb(gex_TM_t _tm, void *_to, const void *_from, size_t _bytes, int _flags);

#define gasnet_coll_wait_sync gex_Event_Wait
#define gasnet_coll_try_sync(handle) (gasnet_AMPoll(), gex_Event_Test(handle))
#define gasnet_coll_broadcast(...) gex_Event_Wait(gasnet_coll_broadcast_nb(__VA_ARGS__))
#define gasnet_coll_scatter(...) gex_Event_Wait(gasnet_coll_scatter_nb(__VA_ARGS__))
#define gasnet_coll_gather(...) gex_Event_Wait(gasnet_coll_gather_nb(__VA_ARGS__))
#define gasnet_coll_gather_all(...) gex_Event_Wait(gasnet_coll_gather_all_nb(__VA_ARGS__))
#define gasnet_coll_exchange(...) gex_Event_Wait(gasnet_coll_exchange_nb(__VA_ARGS__))

void gasnet_coll_barrier_notify(gex_TM_t _tm, int _id, int _flags);
int gasnet_coll_barrier_wait(gex_TM_t _tm, int _id, int _flags);
int gasnet_coll_barrier_try(gex_TM_t _tm, int _id, int _flags);
int gasnet_coll_barrier(gex_TM_t _tm, int _id, int _flags);

/* Algorithms are chosen by rule, so there is no tuner whose state could be written. */
#define gasnet_coll_dumpTuningState(file, tm) ((void)(file), (void)(tm))
#define gasnet_coll_dumpProfile(file, tm) ((void)(file), (void)(tm))

GASNETT_END_EXTERNC

#endif
