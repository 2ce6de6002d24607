/* Clients, endpoints, segments and teams. Part of gasnetex.h. */
#ifndef GASNETRS_OBJECTS_H
#define GASNETRS_OBJECTS_H

#define GASNET_MAXEPS 33

/* A member's segment as this process maps it. The length is 0 if it does not. */
typedef struct {
  uintptr_t _start, _length, _shift;
  /* How many offsets have 8 bytes after them, so that a small transfer needs one comparison. */
  uintptr_t _word_starts;
} gasnetrs_window_t;

#define GASNETRS_FIRST_WINDOWS 64

/* The start of the library's record of a team. */
struct gasnetrs_tm {
  /* The first members' windows lie here, which saves two reads. Those past the team's size are empty. */
  gasnetrs_window_t _first_windows[GASNETRS_FIRST_WINDOWS];
  const gasnetrs_window_t *_later_windows;
  gex_Rank_t _size, _rank;
};

/* Whether a member's range is mapped here, and if so where. If not, the library must reach it or refuse it. */
GASNETRS_INLINE int gasnetrs_find_mapped(gex_TM_t _tm, gex_Rank_t _rank, const void *_address, size_t _bytes,
                                         void **_here) {
  const gasnetrs_window_t *_window;
  uintptr_t _offset;
  if (_rank < GASNETRS_FIRST_WINDOWS) _window = &_tm->_first_windows[_rank];
  else if (_rank < _tm->_size) _window = &_tm->_later_windows[_rank - GASNETRS_FIRST_WINDOWS];
  else return 0;
  _offset = (uintptr_t)_address - _window->_start;
  if (__builtin_constant_p(_bytes) && _bytes == 8) {
    if (__builtin_expect(_offset >= _window->_word_starts, 0)) return 0;
  } else if (__builtin_expect(_offset >= _window->_length || _bytes > _window->_length - _offset, 0)) {
    return 0;
  }
  *_here = (void *)((uintptr_t)_address + _window->_shift);
  return 1;
}

gex_Flags_t gex_Client_QueryFlags(gex_Client_t _client);
const char *gex_Client_QueryName(gex_Client_t _client);
void gex_Client_SetCData(gex_Client_t _client, const void *_data);
void *gex_Client_QueryCData(gex_Client_t _client);

int gex_EP_Create(gex_EP_t *_ep, gex_Client_t _client, gex_EP_Capabilities_t _capabilities, gex_Flags_t _flags);
int gex_EP_BindSegment(gex_EP_t _ep, gex_Segment_t _segment, gex_Flags_t _flags);
int gex_EP_PublishBoundSegment(gex_TM_t _tm, gex_EP_t *_eps, size_t _count, gex_Flags_t _flags);
gex_Client_t gex_EP_QueryClient(gex_EP_t _ep);
gex_Flags_t gex_EP_QueryFlags(gex_EP_t _ep);
gex_Segment_t gex_EP_QuerySegment(gex_EP_t _ep);
gex_EP_Index_t gex_EP_QueryIndex(gex_EP_t _ep);
void gex_EP_SetCData(gex_EP_t _ep, const void *_data);
void *gex_EP_QueryCData(gex_EP_t _ep);
gex_Event_t gex_EP_QueryBoundSegmentNB(gex_TM_t _tm, gex_Rank_t _rank, void **_owner_address, void **_local_address,
                                       uintptr_t *_size, gex_Flags_t _flags);

typedef struct {
  void *addr;
  uintptr_t size;
} gasnet_seginfo_t;

/* If the client sets it, attach calls it with the new segment before pinning that. */
extern void (*gasnet_client_attach_hook)(void *, uintptr_t);

uintptr_t gasnet_getMaxLocalSegmentSize(void);
uintptr_t gasnet_getMaxGlobalSegmentSize(void);
int gex_Segment_Attach(gex_Segment_t *_segment, gex_TM_t _tm, uintptr_t _size);
int gex_Segment_Create(gex_Segment_t *_segment, gex_Client_t _client, gex_Addr_t _address, uintptr_t _size,
                       gex_MK_t _kind, gex_Flags_t _flags);
void gex_Segment_Destroy(gex_Segment_t _segment, gex_Flags_t _flags);
int gex_Segment_QueryBound(gex_TM_t _tm, gex_Rank_t _rank, void **_owner_address, void **_local_address,
                           uintptr_t *_size);
gex_Client_t gex_Segment_QueryClient(gex_Segment_t _segment);
gex_Flags_t gex_Segment_QueryFlags(gex_Segment_t _segment);
void *gex_Segment_QueryAddr(gex_Segment_t _segment);
uintptr_t gex_Segment_QuerySize(gex_Segment_t _segment);
void gex_Segment_SetCData(gex_Segment_t _segment, const void *_data);
void *gex_Segment_QueryCData(gex_Segment_t _segment);

GASNETRS_INLINE gex_Rank_t gex_TM_QueryRank(gex_TM_t _tm) { return _tm->_rank; }
GASNETRS_INLINE gex_Rank_t gex_TM_QuerySize(gex_TM_t _tm) { return _tm->_size; }
gex_Client_t gex_TM_QueryClient(gex_TM_t _tm);
gex_EP_t gex_TM_QueryEP(gex_TM_t _tm);
gex_Flags_t gex_TM_QueryFlags(gex_TM_t _tm);
void gex_TM_SetCData(gex_TM_t _tm, const void *_data);
void *gex_TM_QueryCData(gex_TM_t _tm);
gex_TM_t gex_TM_Pair(gex_EP_t _local, gex_EP_Index_t _remote);
gex_Rank_t gex_TM_TranslateRankToJobrank(gex_TM_t _tm, gex_Rank_t _rank);
gex_Rank_t gex_TM_TranslateJobrankToRank(gex_TM_t _tm, gex_Rank_t _job_rank);
gex_EP_Location_t gex_TM_TranslateRankToEP(gex_TM_t _tm, gex_Rank_t _rank, gex_Flags_t _flags);

#endif
