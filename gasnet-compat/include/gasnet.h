/* GASNet-1, in terms of GASNet-EX. */
#ifndef _INCLUDED_GASNET_H
#define _INCLUDED_GASNET_H

#include "gasnetex.h"

GASNETT_BEGIN_EXTERNC

#define GASNET_SPEC_VERSION_MAJOR 1
#define GASNET_SPEC_VERSION_MINOR 8
#define GASNET_VERSION GASNET_SPEC_VERSION_MAJOR

typedef gex_Rank_t gasnet_node_t;
typedef gex_Token_t gasnet_token_t;
typedef gex_AM_Index_t gasnet_handler_t;
typedef gex_AM_Arg_t gasnet_handlerarg_t;
typedef gex_Event_t gasnet_handle_t;
typedef gex_RMA_Value_t gasnet_register_value_t;
typedef gex_HSL_t gasnet_hsl_t;

typedef struct gasnetrs_memvec {
  void *addr;
  size_t len;
} gasnet_memvec_t;

#define GASNET_INVALID_HANDLE GEX_EVENT_INVALID
#define GASNET_HSL_INITIALIZER GEX_HSL_INITIALIZER
#define SIZEOF_GASNET_REGISTER_VALUE_T SIZEOF_GEX_RMA_VALUE_T

/* The job. */

typedef struct {
  gasnet_handler_t index;
  gex_AM_Fn_t fnptr;
} gasnet_handlerentry_t;

typedef struct {
  gasnet_node_t host;
  gasnet_node_t supernode;
} gasnet_nodeinfo_t;

GASNETRS_INLINE int gasnet_init(int *_argc, char ***_argv) {
  return gex_Client_Init(NULL, NULL, NULL, "LEGACY", _argc, _argv, GEX_FLAG_USES_GASNET1);
}

int gasnet_attach(gasnet_handlerentry_t *_table, int _count, uintptr_t _segment_size, uintptr_t _heap_gap);
int gasnet_getSegmentInfo(gasnet_seginfo_t *_table, int _count);
int gasnet_getNodeInfo(gasnet_nodeinfo_t *_table, int _count);
void gasnet_QueryGexObjects(gex_Client_t *_client, gex_EP_t *_ep, gex_TM_t *_tm, gex_Segment_t *_segment);

#define gasnet_mynode gex_System_QueryJobRank
#define gasnet_nodes gex_System_QueryJobSize

/* Messages. Handlers never interrupt a thread. */

#define gasnet_AMMaxArgs() ((size_t)gex_AM_MaxArgs())
#define gasnet_AMMaxMedium gex_AM_LUBRequestMedium
#define gasnet_AMMaxLongRequest gex_AM_LUBRequestLong
#define gasnet_AMMaxLongReply gex_AM_LUBReplyLong
#define gasnet_hold_interrupts() ((void)0)
#define gasnet_resume_interrupts() ((void)0)

GASNETRS_INLINE int gasnet_AMGetMsgSource(gasnet_token_t _token, gasnet_node_t *_source) {
  gex_Token_Info_t _info;
  gex_Token_Info(_token, &_info, GEX_TI_SRCRANK);
  *_source = _info.gex_srcrank;
  return GASNET_OK;
}

#include "gasnetrs/numbered_legacy.h"

#define gasnet_hsl_init gex_HSL_Init
#define gasnet_hsl_destroy gex_HSL_Destroy
#define gasnet_hsl_lock gex_HSL_Lock
#define gasnet_hsl_trylock gex_HSL_Trylock
#define gasnet_hsl_unlock gex_HSL_Unlock

/* Transfers. Only a bulk put may go on using its source after it returns. */

#define gasnet_put(node, to, from, bytes) ((void)gex_RMA_PutBlocking(gasnetrs_world, node, to, from, bytes, 0))
#define gasnet_put_bulk gasnet_put
#define gasnet_put_nb(node, to, from, bytes) gex_RMA_PutNB(gasnetrs_world, node, to, from, bytes, GEX_EVENT_NOW, 0)
#define gasnet_put_nb_bulk(node, to, from, bytes) gex_RMA_PutNB(gasnetrs_world, node, to, from, bytes, GEX_EVENT_DEFER, 0)
#define gasnet_put_nbi(node, to, from, bytes) \
  ((void)gex_RMA_PutNBI(gasnetrs_world, node, to, from, bytes, GEX_EVENT_NOW, 0))
#define gasnet_put_nbi_bulk(node, to, from, bytes) \
  ((void)gex_RMA_PutNBI(gasnetrs_world, node, to, from, bytes, GEX_EVENT_DEFER, 0))

#define gasnet_get(to, node, from, bytes) ((void)gex_RMA_GetBlocking(gasnetrs_world, to, node, from, bytes, 0))
#define gasnet_get_bulk gasnet_get
#define gasnet_get_nb(to, node, from, bytes) gex_RMA_GetNB(gasnetrs_world, to, node, from, bytes, 0)
#define gasnet_get_nb_bulk gasnet_get_nb
#define gasnet_get_nbi(to, node, from, bytes) ((void)gex_RMA_GetNBI(gasnetrs_world, to, node, from, bytes, 0))
#define gasnet_get_nbi_bulk gasnet_get_nbi

#define gasnet_put_val(node, to, value, bytes) ((void)gex_RMA_PutBlockingVal(gasnetrs_world, node, to, value, bytes, 0))
#define gasnet_put_nb_val(node, to, value, bytes) gex_RMA_PutNBVal(gasnetrs_world, node, to, value, bytes, 0)
#define gasnet_put_nbi_val(node, to, value, bytes) ((void)gex_RMA_PutNBIVal(gasnetrs_world, node, to, value, bytes, 0))
#define gasnet_get_val(node, from, bytes) gex_RMA_GetBlockingVal(gasnetrs_world, node, from, bytes, 0)

typedef struct gasnetrs_value_get *gasnet_valget_handle_t;
gasnet_valget_handle_t gasnet_get_nb_val(gasnet_node_t _node, void *_from, size_t _bytes);
gasnet_register_value_t gasnet_wait_syncnb_valget(gasnet_valget_handle_t _handle);

gasnet_handle_t gasnet_memset_nb(gasnet_node_t _node, void *_to, int _byte, size_t _bytes);
void gasnet_memset_nbi(gasnet_node_t _node, void *_to, int _byte, size_t _bytes);
#define gasnet_memset(node, to, byte, bytes) gex_Event_Wait(gasnet_memset_nb(node, to, byte, bytes))

/* Completion. A "try" polls, where a "test" does not. */

#define gasnet_try_syncnb(handle) (gasnet_AMPoll(), gex_Event_Test(handle))
#define gasnet_try_syncnb_nopoll gex_Event_Test
#define gasnet_try_syncnb_some(handles, count) (gasnet_AMPoll(), gex_Event_TestSome(handles, count, 0))
#define gasnet_try_syncnb_all(handles, count) (gasnet_AMPoll(), gex_Event_TestAll(handles, count, 0))
#define gasnet_wait_syncnb gex_Event_Wait
#define gasnet_wait_syncnb_some(handles, count) gex_Event_WaitSome(handles, count, 0)
#define gasnet_wait_syncnb_all(handles, count) gex_Event_WaitAll(handles, count, 0)

#define gasnet_try_syncnbi_gets() (gasnet_AMPoll(), gex_NBI_Test(GEX_EC_GET, 0))
#define gasnet_try_syncnbi_puts() (gasnet_AMPoll(), gex_NBI_Test(GEX_EC_PUT, 0))
#define gasnet_try_syncnbi_all() (gasnet_AMPoll(), gex_NBI_Test(GEX_EC_GET | GEX_EC_PUT, 0))
#define gasnet_wait_syncnbi_gets() gex_NBI_Wait(GEX_EC_GET, 0)
#define gasnet_wait_syncnbi_puts() gex_NBI_Wait(GEX_EC_PUT, 0)
#define gasnet_wait_syncnbi_all() gex_NBI_Wait(GEX_EC_GET | GEX_EC_PUT, 0)
#define gasnet_begin_nbi_accessregion() gex_NBI_BeginAccessRegion(0)
#define gasnet_end_nbi_accessregion() gex_NBI_EndAccessRegion(0)

GASNETT_END_EXTERNC

#endif
