/* Active messages. Part of gasnetex.h. */
#ifndef GASNETRS_MESSAGES_H
#define GASNETRS_MESSAGES_H

#define GASNET_SUPPORTS_TI_SRCRANK 1
#define GASNET_SUPPORTS_TI_EP 1
#define GASNET_SUPPORTS_TI_ENTRY 1
#define GASNET_SUPPORTS_TI_IS_REQ 1
#define GASNET_SUPPORTS_TI_IS_LONG 1
#define GASNET_SUPPORTS_AM_CANCEL 20240418L
#define GASNET_SUPPORTS_AM_COMMIT_V2 20240906L
#define GASNET_NATIVE_NP_ALLOC_REQ_MEDIUM 1
#define GASNET_NATIVE_NP_ALLOC_REP_MEDIUM 1

/* Unprototyped, so that C before C23 takes any handler without a cast. */
#if defined(__GNUC__) && !defined(__cplusplus)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#endif
typedef void (*gex_AM_Fn_t)();
#if defined(__GNUC__) && !defined(__cplusplus)
#pragma GCC diagnostic pop
#endif

typedef struct {
  gex_AM_Index_t gex_index;
  gex_AM_Fn_t gex_fnptr;
  gex_Flags_t gex_flags;
  unsigned int gex_nargs;
  const void *gex_cdata;
  const char *gex_name;
} gex_AM_Entry_t;

typedef struct {
  gex_Rank_t gex_srcrank;
  gex_EP_t gex_ep;
  const gex_AM_Entry_t *gex_entry;
  int gex_is_req;
  int gex_is_long;
} gex_Token_Info_t;

int gex_EP_RegisterHandlers(gex_EP_t _ep, gex_AM_Entry_t *_table, size_t _count);
gex_TI_t gex_Token_Info(gex_Token_t _token, gex_Token_Info_t *_info, gex_TI_t _wanted);

/* A limit is the same for every peer, direction, option and number of arguments. */
size_t gasnetrs_max_medium(void);
GASNETRS_INLINE size_t gasnetrs_max_long(void) { return 0x7fffffff; }
GASNETRS_INLINE unsigned int gex_AM_MaxArgs(void) { return 16; }

#define GASNETRS_DEFINE_LIMITS(name, limit)                                                                   \
  GASNETRS_INLINE size_t gex_AM_LUB##name(void) { return limit(); }                                           \
  GASNETRS_INLINE size_t gex_AM_Max##name(gex_TM_t _tm, gex_Rank_t _rank, const gex_Event_t *_source_free,    \
                                          gex_Flags_t _flags, unsigned int _count) {                          \
    GASNETT_UNUSED_ARGS5(_tm, _rank, _source_free, _flags, _count);                                           \
    return limit();                                                                                           \
  }
#define GASNETRS_DEFINE_REPLY_LIMITS(name, limit)                                                             \
  GASNETRS_DEFINE_LIMITS(name, limit)                                                                         \
  GASNETRS_INLINE size_t gex_Token_Max##name(gex_Token_t _token, const gex_Event_t *_source_free,             \
                                             gex_Flags_t _flags, unsigned int _count) {                       \
    GASNETT_UNUSED_ARGS4(_token, _source_free, _flags, _count);                                               \
    return limit();                                                                                           \
  }
GASNETRS_DEFINE_LIMITS(RequestMedium, gasnetrs_max_medium)
GASNETRS_DEFINE_LIMITS(RequestLong, gasnetrs_max_long)
GASNETRS_DEFINE_REPLY_LIMITS(ReplyMedium, gasnetrs_max_medium)
GASNETRS_DEFINE_REPLY_LIMITS(ReplyLong, gasnetrs_max_long)

/* Arguments cross as a count and an array that lasts until the end of the statement. */
#define GASNETRS_ARGUMENT_PARAMETERS unsigned _count, const gex_AM_Arg_t *_arguments
#ifdef __cplusplus
extern "C++" {
template <int _length> struct gasnetrs_array {
  gex_AM_Arg_t _items[_length];
  const gex_AM_Arg_t *_start() const { return _items; }
};
}
#define GASNETRS_ARRAY(length, ...) (gasnetrs_array<length>{{__VA_ARGS__}}._start())
#else
#define GASNETRS_ARRAY(length, ...) ((const gex_AM_Arg_t[length]){__VA_ARGS__})
#endif

/* The numbered form of a name, for the arguments after the first. */
#define GASNETRS_NUMBERED(name, suffix, ...) \
  GASNETRS_SPELL(name, suffix, __VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define GASNETRS_SPELL(name, suffix, _, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) name##count##suffix

int gasnetrs_request_short(gex_TM_t _tm, gex_Rank_t _rank, gex_AM_Index_t _handler, gex_Flags_t _flags,
                           GASNETRS_ARGUMENT_PARAMETERS);
int gasnetrs_request_medium(gex_TM_t _tm, gex_Rank_t _rank, gex_AM_Index_t _handler, const void *_from, size_t _bytes,
                            gex_Event_t *_source_free, gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);
int gasnetrs_request_long(gex_TM_t _tm, gex_Rank_t _rank, gex_AM_Index_t _handler, const void *_from, size_t _bytes,
                          void *_to, gex_Event_t *_source_free, gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);
int gasnetrs_reply_short(gex_Token_t _token, gex_AM_Index_t _handler, gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);
int gasnetrs_reply_medium(gex_Token_t _token, gex_AM_Index_t _handler, const void *_from, size_t _bytes,
                          gex_Event_t *_source_free, gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);
int gasnetrs_reply_long(gex_Token_t _token, gex_AM_Index_t _handler, const void *_from, size_t _bytes, void *_to,
                        gex_Event_t *_source_free, gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);

/* The start of the library's record of a prepared message. */
struct gasnetrs_descriptor {
  void *_address;
  size_t _size;
};

GASNETRS_INLINE void *gex_AM_SrcDescAddr(gex_AM_SrcDesc_t _descriptor) { return _descriptor->_address; }
GASNETRS_INLINE size_t gex_AM_SrcDescSize(gex_AM_SrcDesc_t _descriptor) { return _descriptor->_size; }

gex_AM_SrcDesc_t gex_AM_PrepareRequestMedium(gex_TM_t _tm, gex_Rank_t _rank, const void *_buffer, size_t _least,
                                             size_t _most, gex_Event_t *_source_free, gex_Flags_t _flags,
                                             unsigned int _count);
gex_AM_SrcDesc_t gex_AM_PrepareRequestLong(gex_TM_t _tm, gex_Rank_t _rank, const void *_buffer, size_t _least,
                                           size_t _most, void *_to, gex_Event_t *_source_free, gex_Flags_t _flags,
                                           unsigned int _count);
gex_AM_SrcDesc_t gex_AM_PrepareReplyMedium(gex_Token_t _token, const void *_buffer, size_t _least, size_t _most,
                                           gex_Event_t *_source_free, gex_Flags_t _flags, unsigned int _count);
gex_AM_SrcDesc_t gex_AM_PrepareReplyLong(gex_Token_t _token, const void *_buffer, size_t _least, size_t _most, void *_to,
                                         gex_Event_t *_source_free, gex_Flags_t _flags, unsigned int _count);

int gex_AM_CancelRequestMedium(gex_AM_SrcDesc_t _descriptor, gex_Flags_t _flags);
int gex_AM_CancelRequestLong(gex_AM_SrcDesc_t _descriptor, gex_Flags_t _flags);
int gex_AM_CancelReplyMedium(gex_AM_SrcDesc_t _descriptor, gex_Flags_t _flags);
int gex_AM_CancelReplyLong(gex_AM_SrcDesc_t _descriptor, gex_Flags_t _flags);

int gasnetrs_commit_medium(int _is_reply, gex_AM_SrcDesc_t _descriptor, gex_AM_Index_t _handler, size_t _bytes,
                           gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);
int gasnetrs_commit_long(int _is_reply, gex_AM_SrcDesc_t _descriptor, gex_AM_Index_t _handler, size_t _bytes, void *_to,
                         gex_Flags_t _flags, GASNETRS_ARGUMENT_PARAMETERS);

#include "numbered.h"

#endif
