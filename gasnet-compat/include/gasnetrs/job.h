/* Starting, querying, polling and ending a job. Part of gasnetex.h. */
#ifndef GASNETRS_JOB_H
#define GASNETRS_JOB_H

/* Changes when a program built with older headers could no longer use the library. */
#ifndef GASNETRS_ABI
#define GASNETRS_ABI 1
#endif

#define GASNET_OK 0
#define GASNET_ERR_NOT_INIT 10001
#define GASNET_ERR_RESOURCE 10002
#define GASNET_ERR_BAD_ARG 10003
#define GASNET_ERR_NOT_READY 10004
#define GASNET_ERR_BARRIER_MISMATCH 10005

#define GASNET_MAXNODES 0x7fffffffU
#define GASNET_ALIGNED_SEGMENTS 0
#define GASNET_CORE_NAME GASNET_CONDUIT_NAME
#define GASNET_CORE_VERSION 2025.8
#define GASNET_EXTENDED_NAME GASNET_CONDUIT_NAME
#define GASNET_EXTENDED_VERSION GASNET_CORE_VERSION

#define GASNET_CONFIG_STRING                                                                           \
  "RELEASE=" GASNETRS_QUOTE(GASNETI_RELEASE_VERSION) ",SPEC=" GASNETRS_QUOTE(GEX_SPEC_VERSION_MAJOR) "." \
  GASNETRS_QUOTE(GEX_SPEC_VERSION_MINOR) ",CONDUIT=" GASNET_CONDUIT_NAME_STR "(gasnet-rs),THREADMODEL="  \
  GASNETRS_THREADS ",SEGMENT=" GASNETRS_SEGMENT ",PTR=64bit," GASNETRS_DEBUG_WORD

/* Launchers search a program for these. Init takes them as an argument, so that no linker drops them. */
#define GASNETRS_IDENTS                                                                                       \
  "$GASNetConduitName: " GASNET_CONDUIT_NAME_STR " $\0$GASNetCoreLibraryName: " GASNET_CONDUIT_NAME_STR " $\0" \
  "$GASNetExtendedLibraryName: " GASNET_CONDUIT_NAME_STR " $\0$GASNetThreadModel: GASNET_" GASNETRS_THREADS    \
  " $\0$GASNetSegment: GASNET_SEGMENT_" GASNETRS_SEGMENT " $\0$GASNetConfig: (libgasnet.a) "                   \
  GASNET_CONFIG_STRING " $\0$GASNetSSHSpawner: 1 $\0$GASNetMPISpawner: 1 $\0$GASNetPMISpawner: 1 $\0"          \
  "$GASNetFORKSpawner: 1 $"

/* What the program was compiled for. */
#define GASNETRS_CHOICES GASNETRS_ABI, GASNET_CONDUIT_NAME_STR, GASNETRS_THREADS, GASNETRS_SEGMENT, GASNETRS_IDENTS

int gasnetrs_init(unsigned _abi, const char *_conduit, const char *_threads, const char *_segment, const char *_idents,
                  gex_Client_t *_client, gex_EP_t *_ep, gex_TM_t *_tm, const char *_name, gex_Flags_t _flags);

/* Every rank gets its arguments unchanged, so init needs none. */
GASNETRS_INLINE int gex_Client_Init(gex_Client_t *_client, gex_EP_t *_ep, gex_TM_t *_tm, const char *_name, int *_argc,
                                    char ***_argv, gex_Flags_t _flags) {
  GASNETT_UNUSED_ARGS2(_argc, _argv);
  return gasnetrs_init(GASNETRS_CHOICES, _client, _ep, _tm, _name, _flags);
}

void gasnet_exit(int _status) GASNETT_NORETURN;

/* Set by init. */
extern gex_TM_t gasnetrs_world;
extern gex_Rank_t gasnetrs_job_rank, gasnetrs_job_size;

GASNETRS_INLINE gex_Rank_t gex_System_QueryJobRank(void) { return gasnetrs_job_rank; }
GASNETRS_INLINE gex_Rank_t gex_System_QueryJobSize(void) { return gasnetrs_job_size; }
#define gasnete_coll_team_all ((gex_TM_t)gasnetrs_world)
#define gasneti_mynode gex_System_QueryJobRank()
#define gasneti_nodes gex_System_QueryJobSize()

GASNETRS_INLINE uint64_t gex_System_QueryMaxThreads(void) {
#ifdef GASNET_SEQ
  return 1;
#else
  return GASNETI_MAX_THREADS;
#endif
}

typedef const struct {
  gex_Rank_t gex_jobrank;
} gex_RankInfo_t;

void gex_System_QueryNbrhdInfo(gex_RankInfo_t **_members, gex_Rank_t *_count, gex_Rank_t *_my_index);
void gex_System_QueryHostInfo(gex_RankInfo_t **_members, gex_Rank_t *_count, gex_Rank_t *_my_index);
void gex_System_QueryMyPosition(gex_Rank_t *_neighborhoods, gex_Rank_t *_my_neighborhood, gex_Rank_t *_hosts,
                                gex_Rank_t *_my_host);

/* An extension, for benchmarks: what this rank has asked of its adapters, or 0 for a name that its network lacks. */
uint64_t gasnetrs_network_counter(const char *_name);

int gex_System_GetVerboseErrors(void);
void gex_System_SetVerboseErrors(int _enable);
const char *gasnet_ErrorName(int _code);
const char *gasnet_ErrorDesc(int _code);

GASNETRS_INLINE char *gasnet_getenv(const char *_name) { return gasnett_getenv(_name); }

#define GASNET_WAIT_SPIN 0
#define GASNET_WAIT_BLOCK 1
#define GASNET_WAIT_SPINBLOCK 2
int gasnet_set_waitmode(int _mode);
#if defined(__has_attribute)
#if __has_attribute(__noplt__)
/* The jump through the linkage table would be a tenth of an idle poll. */
__attribute__((__noplt__))
#endif
#endif
int gasnet_AMPoll(void);
/* The same. Configure scripts link it to find the library. */
int gasnetc_AMPoll(void);
#define gasneti_AMPoll gasnet_AMPoll

typedef struct {
  uint32_t _is_noticed, _private[3];
} gasnetrs_patience_t;
void gasnetrs_wait_step(gasnetrs_patience_t *_patience);
void gasnetrs_end_wait(const gasnetrs_patience_t *_patience);

#define GASNET_BLOCKUNTIL(condition)                                \
  do {                                                              \
    gasnetrs_patience_t gasnetrs_patience = {0, {0, 0, 0}};         \
    while (!(condition)) gasnetrs_wait_step(&gasnetrs_patience);    \
    if (gasnetrs_patience._is_noticed) gasnetrs_end_wait(&gasnetrs_patience); \
    gasnett_local_rmb();                                            \
  } while (0)

/* Any build may run progress threads, on any conduit. */
#define GASNET_RCV_THREAD 1
#define GASNET_SND_THREAD 1
#define GASNET_HIDDEN_AM_CONCURRENCY_LEVEL 1
#define GEX_THREAD_ROLE_RCV 1U
#define GEX_THREAD_ROLE_SND 2U

typedef struct {
  const char *gex_device_list;
  unsigned int gex_thread_roles;
  void *(*gex_progress_fn)(void *);
  void *gex_progress_arg;
} gex_ProgressThreadInfo_t;

int gex_System_QueryHiddenAMConcurrencyLevel(void);
int gex_System_QueryProgressThreads(gex_Client_t _client, unsigned int *_count, const gex_ProgressThreadInfo_t **_threads,
                                    gex_Flags_t _flags);

/* The library finds a thread's state by itself. The two statements must also be valid where only declarations are. */
typedef void *gasnet_threadinfo_t;
#define GASNET_GET_THREADINFO() ((gasnet_threadinfo_t)0)
#define GASNET_POST_THREADINFO(info) \
  gasnet_threadinfo_t GASNETRS_PASTE(gasnetrs_thread_, __COUNTER__) __attribute__((__unused__)) = (info)
#define GASNET_BEGIN_FUNCTION() GASNET_POST_THREADINFO(GASNET_GET_THREADINFO())

#endif
