/* Completion of explicit and implicit operations. Part of gasnetex.h. */
#ifndef GASNETRS_EVENTS_H
#define GASNETRS_EVENTS_H

int gasnetrs_test(gex_Event_t _event);
void gasnetrs_wait(gex_Event_t _event);

GASNETRS_INLINE int gex_Event_Test(gex_Event_t _event) {
  const int _code = _event ? gasnetrs_test(_event) : GASNET_OK;
  GASNETRS_SANITIZER_FENCE();
  return _code;
}

GASNETRS_INLINE void gex_Event_Wait(gex_Event_t _event) {
  if (_event) gasnetrs_wait(_event);
  GASNETRS_SANITIZER_FENCE();
}

int gex_Event_TestSome(gex_Event_t *_events, size_t _count, gex_Flags_t _flags);
int gex_Event_TestAll(gex_Event_t *_events, size_t _count, gex_Flags_t _flags);
void gex_Event_WaitSome(gex_Event_t *_events, size_t _count, gex_Flags_t _flags);
void gex_Event_WaitAll(gex_Event_t *_events, size_t _count, gex_Flags_t _flags);
gex_Event_t gex_Event_QueryLeaf(gex_Event_t _root, gex_EC_t _category);

int gex_NBI_Test(gex_EC_t _categories, gex_Flags_t _flags);
void gex_NBI_Wait(gex_EC_t _categories, gex_Flags_t _flags);
void gex_NBI_BeginAccessRegion(gex_Flags_t _flags);
gex_Event_t gex_NBI_EndAccessRegion(gex_Flags_t _flags);

#endif
