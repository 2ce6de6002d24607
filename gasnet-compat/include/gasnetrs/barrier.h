/* Barriers: on any team, and by name on the first. Part of gasnetex.h. */
#ifndef GASNETRS_BARRIER_H
#define GASNETRS_BARRIER_H

gex_Event_t gex_Coll_BarrierNB(gex_TM_t _tm, gex_Flags_t _flags);

GASNETRS_INLINE void gex_Coll_BarrierBlocking(gex_TM_t _tm, gex_Flags_t _flags) {
  gex_Event_Wait(gex_Coll_BarrierNB(_tm, _flags));
}

#define GASNET_BARRIERFLAG_ANONYMOUS 1
#define GASNET_BARRIERFLAG_MISMATCH 2
#define GASNET_BARRIERFLAG_UNNAMED 9

/* Those that end a barrier return GASNET_ERR_BARRIER_MISMATCH if two ranks gave different names. */
void gasnet_barrier_notify(int _id, int _flags);
int gasnet_barrier_wait(int _id, int _flags);
int gasnet_barrier_try(int _id, int _flags);
int gasnet_barrier(int _id, int _flags);

/* Returns 0 and the last barrier's name, or nonzero if it had none. */
int gasnet_barrier_result(int *_id);

#endif
