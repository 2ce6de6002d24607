/* Does the one wrong or unusual thing that its argument names. With IN_A_JOB, the last rank does it. */
#ifdef IN_A_JOB
#include <gasnetex.h>
#endif

#include "check.h"

static int own_backtrace(int fd) {
  static const char text[] = "the client's own backtrace\n";
  return getenv("OWN_BACKTRACE_FAILS") || write(fd, text, sizeof text - 1) < 0;
}
gasnett_backtrace_type_t gasnett_backtrace_user = {"OWN", own_backtrace, 1};

static int (*unwrapped)(int);
static int wrapped_backtrace(int fd) {
  dprintf(fd, "wrapped\n");
  return unwrapped(fd);
}

static gasnett_mutex_t mutex = GASNETT_MUTEX_INITIALIZER;
static gasnett_cond_t condition = GASNETT_COND_INITIALIZER;
static gasnett_rwlock_t rwlock = GASNETT_RWLOCK_INITIALIZER;
static volatile int held_back;

static void *release(void *unused) {
  while (!held_back) gasnett_nsleep(1000000);
  held_back = 0;
  return unused;
}

static volatile pid_t continued_by;
static void note_sender(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  continued_by = info->si_pid;
}

GASNETT_NEVER_INLINE(make_trouble, void make_trouble(const char *what));
void make_trouble(const char *what) {
#define WHEN(name) if (!strcmp(what, name))
  WHEN("wrap") unwrapped = gasnett_print_backtrace_ifenabled, gasnett_print_backtrace_ifenabled = wrapped_backtrace;
  WHEN("wrap") gasnett_fatalerror_nopos("no place");
  WHEN("fatal") printf("buffered"), gasnett_fatalerror("%d %s\n", 42, "reasons");
  WHEN("crash") raise(SIGSEGV);
  WHEN("signal") raise(SIGUSR1);
  WHEN("backtrace") CHECK(gasnett_print_backtrace(STDOUT_FILENO) == 0);
  WHEN("relock") gasnett_mutex_lock(&mutex), gasnett_mutex_lock(&mutex);
  WHEN("unlock") gasnett_mutex_unlock(&mutex);
  WHEN("destroy") gasnett_mutex_lock(&mutex), gasnett_mutex_destroy(&mutex);
  WHEN("wait") gasnett_cond_wait(&condition, &mutex);
  WHEN("upgrade") gasnett_rwlock_rdlock(&rwlock), gasnett_rwlock_wrlock(&rwlock);
  WHEN("rwunlock") gasnett_rwlock_unlock(&rwlock);
  WHEN("assert") gasnett_mutex_assertlocked(&mutex);
  WHEN("size") gasnett_getenv_int_withdefault("SOME_VALUE", 0, 1);
  WHEN("yesno") gasnett_getenv_yesno_withdefault("SOME_VALUE", 0);
  WHEN("real") gasnett_getenv_dbl_withdefault("SOME_VALUE", 0);
  WHEN("flag") {
    pthread_t debugger;
    struct sigaction own = {.sa_sigaction = note_sender, .sa_flags = SA_SIGINFO};
    CHECK(!sigaction(SIGCONT, &own, NULL));
    CHECK(!pthread_create(&debugger, NULL, release, NULL));
    gasnett_freezeForDebuggerNow(&held_back, "held_back");
    CHECK(!sigaction(SIGCONT, NULL, &own) && own.sa_flags & SA_SIGINFO);
    CHECK(!raise(SIGCONT) && continued_by == getpid());
  }
  puts("carried on");
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
#ifdef IN_A_JOB
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  CHECK(gex_Client_Init(&client, &endpoint, &team, "trouble", &argc, &argv, 0) == GASNET_OK);
  if (gex_TM_QueryRank(team) + 1 == gex_TM_QuerySize(team)) make_trouble(argv[1]);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
#else
  gasnett_backtrace_init(argv[0]);
  make_trouble(argv[1]);
#endif
  return 0;
}
