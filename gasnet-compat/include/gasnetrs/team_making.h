/* Making and destroying teams. Part of gasnetex.h. Collectives need no scratch space: what a client grants is left
 * untouched, and gex_TM_Destroy hands it back. */
#ifndef GASNETRS_TEAM_MAKING_H
#define GASNETRS_TEAM_MAKING_H

size_t gex_TM_Split(gex_TM_t *_new_tm, gex_TM_t _parent, int _color, int _key, void *_scratch, size_t _scratch_size,
                    gex_Flags_t _flags);
size_t gex_TM_Create(gex_TM_t *_new_tms, size_t _new_count, gex_TM_t _parent, gex_EP_Location_t *_members,
                     size_t _member_count, gex_Addr_t *_scratch, size_t _scratch_size, gex_Flags_t _flags);
int gex_TM_Destroy(gex_TM_t _tm, gex_Memvec_t *_scratch, gex_Flags_t _flags);

#endif
