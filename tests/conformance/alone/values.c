/* Values that clients repeat in their own headers, and shapes that they rely on. Compiles as C99 and as C++11. */
#include <gasnet_fwd.h>

#include <gasnet.h>
#include <gasnet_coll.h>
#include <gasnet_mk.h>
#include <gasnet_ratomic.h>
#include <gasnet_tools.h>
#include <gasnet_vis.h>

#define PIN(condition) extern char pinned[(condition) ? 1 : -1]
#define BIT(number) ((uint32_t)1 << (number))

PIN(sizeof(gex_Flags_t) == 4 && sizeof(gex_Rank_t) == 4 && sizeof(gex_DT_t) == 4 && sizeof(gex_OP_t) == 4);
PIN(sizeof(gex_EP_Capabilities_t) == 4 && sizeof(gex_EP_Index_t) == 2 && sizeof(gex_AM_Arg_t) == 4);
PIN(sizeof(gex_AM_Index_t) == 1 && sizeof(gex_RMA_Value_t) == SIZEOF_GEX_RMA_VALUE_T);
PIN(sizeof(gex_Memvec_t) == sizeof(gasnet_memvec_t) && offsetof(gex_Memvec_t, gex_len) == offsetof(gasnet_memvec_t, len));

PIN(GASNET_OK == 0 && GASNET_ERR_NOT_INIT == 10001 && GASNET_ERR_RESOURCE == 10002 && GASNET_ERR_BAD_ARG == 10003);
PIN(GASNET_ERR_NOT_READY == 10004 && GASNET_ERR_BARRIER_MISMATCH == 10005);
PIN(GASNET_BARRIERFLAG_ANONYMOUS == 1 && GASNET_BARRIERFLAG_MISMATCH == 2 && GASNET_BARRIERFLAG_UNNAMED == 9);
PIN(GEX_RANK_INVALID == UINT32_MAX && GEX_AM_INDEX_BASE == 128 && GEX_VIS_MAX_PEERCOMPLETION == 127);

PIN(GEX_DT_I32 == BIT(0) && GEX_DT_U32 == BIT(1) && GEX_DT_I64 == BIT(2) && GEX_DT_U64 == BIT(3));
PIN(GEX_DT_FLT == BIT(4) && GEX_DT_DBL == BIT(5) && GEX_DT_USER == BIT(6));

#define PIN_OPERATION(plain, fetching, bit)                                       \
  PIN(GEX_OP_##plain == BIT(bit) && GEX_OP_##fetching == BIT(bit + 15) &&         \
      GEX_OP_TO_FETCHING(GEX_OP_##plain) == GEX_OP_##fetching &&                  \
      GEX_OP_TO_NONFETCHING(GEX_OP_##fetching) == GEX_OP_##plain)
PIN_OPERATION(AND, FAND, 0);
PIN_OPERATION(OR, FOR, 1);
PIN_OPERATION(XOR, FXOR, 2);
PIN_OPERATION(ADD, FADD, 3);
PIN_OPERATION(SUB, FSUB, 4);
PIN_OPERATION(MULT, FMULT, 5);
PIN_OPERATION(MIN, FMIN, 6);
PIN_OPERATION(MAX, FMAX, 7);
PIN_OPERATION(INC, FINC, 8);
PIN_OPERATION(DEC, FDEC, 9);
PIN_OPERATION(SET, SWAP, 10);
PIN_OPERATION(CAS, FCAS, 11);
PIN(GEX_OP_GET == BIT(27) && GEX_OP_USER == BIT(30) && GEX_OP_USER_NC == BIT(31) && GEX_OP_CSWAP == GEX_OP_FCAS);

PIN(GEX_FLAG_IMMEDIATE == BIT(0) && GEX_FLAG_AD_REL == BIT(1) && GEX_FLAG_AD_ACQ == BIT(2));
PIN((GEX_FLAG_SELF_SEG_UNKNOWN | GEX_FLAG_SELF_SEG_SOME | GEX_FLAG_SELF_SEG_BOUND | GEX_FLAG_SELF_SEG_OFFSET) == 15 << 3);
PIN((GEX_FLAG_PEER_SEG_UNKNOWN | GEX_FLAG_PEER_SEG_SOME | GEX_FLAG_PEER_SEG_BOUND | GEX_FLAG_PEER_SEG_OFFSET) == 15 << 7);
PIN(GEX_FLAG_AM_PREPARE_LEAST_CLIENT == BIT(11) && GEX_FLAG_AM_PREPARE_LEAST_ALLOC == BIT(12));
PIN(GEX_FLAG_AD_MY_RANK == BIT(11) && GEX_FLAG_ENABLE_LEAF_LC == BIT(11) && GEX_FLAG_AD_MY_NBRHD == BIT(12));
PIN(GEX_FLAG_RANK_IS_JOBRANK == BIT(13) && GEX_FLAG_GLOBALLY_QUIESCED == BIT(13) && GEX_EP_CAPABILITY_RMA == BIT(0));
PIN(GEX_FLAG_AM_SHORT == BIT(0) && GEX_FLAG_AM_MEDIUM == BIT(1) && GEX_FLAG_AM_LONG == BIT(2));
PIN(GEX_FLAG_AM_REQUEST == BIT(3) && GEX_FLAG_AM_REPLY == BIT(4));
PIN(GEX_FLAG_TM_SCRATCH_SIZE_MIN == BIT(0) && GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED == BIT(1));
PIN(GEX_FLAG_TM_GLOBAL_SCRATCH == BIT(2) && GEX_FLAG_TM_LOCAL_SCRATCH == BIT(3) && GEX_FLAG_TM_SYMMETRIC_SCRATCH == BIT(4));
PIN(GEX_FLAG_TM_NO_SCRATCH == BIT(5) && GEX_FLAG_SCRATCH_SEG_OFFSET == BIT(6));

#if GASNET_RELEASE_VERSION_MAJOR != 2025 || GASNET_RELEASE_VERSION_MINOR != 8 || GASNET_RELEASE_VERSION_PATCH != 0 || \
    GEX_SPEC_VERSION_MAJOR != 0 || GEX_SPEC_VERSION_MINOR != 19 || GASNET_SPEC_VERSION_MAJOR != 1 ||                 \
    GASNET_SPEC_VERSION_MINOR != 8 || GASNETT_SPEC_VERSION_MAJOR != 1 || GASNETT_SPEC_VERSION_MINOR != 20
#error "a version is wrong"
#endif
#if GEX_FLAG_PEER_NEVER_NBRHD != 1 << 14 || GEX_FLAG_PEER_NEVER_SELF != 1 << 15 || GEX_DT_U64 != 8 || GEX_OP_ADD != 8 || \
    SIZEOF_GEX_RMA_VALUE_T != 8 || GASNET_PAGESIZE != 1 << GASNETT_PAGESHIFT || GASNET_MAXEPS < 1 ||                    \
    GASNETT_MAX_THREADS < 2 || GASNET_ALIGNED_SEGMENTS != 0 || GASNET_HIDDEN_AM_CONCURRENCY_LEVEL < 0
#error "a value is wrong, or the preprocessor cannot use it"
#endif
#if GASNET_SEQ + GASNET_PAR + GASNET_PARSYNC != 1 || GASNET_SEGMENT_FAST + GASNET_SEGMENT_LARGE + GASNET_SEGMENT_EVERYTHING != 1
#error "there must be one thread mode and one segment mode, each defined as 1"
#endif
#if defined(GEX_NO_FLAGS) || defined(GASNET_Safe)
#error "Chapel defines these itself"
#endif

static const char literals[] = GASNET_CONFIG_STRING GASNETT_CONFIG_STRING GASNETT_SYSTEM_TUPLE GASNET_CONDUIT_NAME_STR
    PLATFORM_COMPILER_IDSTR _STRINGIFY(GASNET_CONDUIT_NAME) _STRINGIFY(GASNET_CORE_NAME) _STRINGIFY(GASNET_CORE_VERSION);
static gex_Event_t *const options[] = {GEX_EVENT_NOW, GEX_EVENT_DEFER, GEX_EVENT_GROUP};

static int uses_thread_info(void) {
  GASNET_BEGIN_FUNCTION();
  gasnet_threadinfo_t outer = GASNET_GET_THREADINFO();
  {
    GASNET_POST_THREADINFO(outer);
    return GASNET_GET_THREADINFO() == outer;
  }
}

/* Never called: every way of counting arguments must compile in strict mode. */
void send_without_counting(gex_TM_t team, gex_Token_t token, gex_AM_SrcDesc_t descriptor);
void send_without_counting(gex_TM_t team, gex_Token_t token, gex_AM_SrcDesc_t descriptor) {
  gex_AM_RequestShort(team, 0, 128, 0);
  gex_AM_RequestShort(team, 0, 128, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
  gex_AM_RequestMedium(team, 0, 128, (void *)literals, 1, GEX_EVENT_NOW, 0, sizeof literals, UINT32_MAX);
  gex_AM_ReplyLong(token, 128, (void *)literals, 1, NULL, GEX_EVENT_NOW, 0);
  gex_AM_CommitRequestMedium(descriptor, 128, 0);
}

#define EXPECT(condition) ((condition) ? 0 : (printf("not so: %s\n", #condition), 1))

/* Pointer values, which are no constant expressions, and the calls that clients make before init. */
int main(void) {
  void *const handles[] = {GEX_CLIENT_INVALID, GEX_EP_INVALID, GEX_TM_INVALID, GEX_SEGMENT_INVALID,
                           GEX_MK_INVALID, GEX_EVENT_INVALID, GEX_AM_SRCDESC_NO_OP, GEX_AD_INVALID};
  int faults = 0;
  for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) faults += EXPECT(handles[i] == NULL);
  for (uintptr_t i = 0; i < 3; i++) faults += EXPECT((uintptr_t)options[i] == i + 1);
  faults += EXPECT((uintptr_t)GEX_EVENT_NO_OP == 1 && (uintptr_t)GEX_MK_HOST == 1);
  faults += EXPECT(uses_thread_info());
  faults += EXPECT(gex_AM_LUBRequestMedium() >= 512 && gex_AM_MaxArgs() == 16);
  return faults;
}
