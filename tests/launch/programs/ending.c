/* Ends a job in one of many ways: ending WAY OTHERS [NUMBER [RANK]]
 * One rank, the last unless RANK is given, acts. The others sleep, spin, poll, repeat barriers, stop or block signals. */
#include "job.h"

#include <pthread.h>
#include <signal.h>

static const char *others;
static int number;

static void carry_on(void) {
  if (!strcmp(others, "unresponsive")) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
  }
  if (!strcmp(others, "stop")) raise(SIGSTOP);
  for (volatile unsigned spins = 0;; spins++) {
    if (!strcmp(others, "sleep")) sleep(1000);
    if (!strcmp(others, "poll")) gasnet_AMPoll();
    if (!strcmp(others, "barrier")) barrier();
  }
}

static void *carry_on_in_thread(void *unused) {
  carry_on();
  return unused;
}

static void *exit_in_thread(void *unused) {
  gasnet_exit(number);
  return unused;
}

static void start_threads(int count, void *(*work)(void *)) {
  pthread_t thread;
  while (count--) REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
}

static void exit_in_handler(gex_Token_t token) {
  (void)token;
  gasnet_exit(number);
}

static void on_quit(int signal) {
  (void)signal;
  REQUIRE(write(STDOUT_FILENO, "cleaned up\n", 11) == 11);
  gasnet_exit(44);
}

static void on_own_fault(int fault) {
  REQUIRE(write(STDOUT_FILENO, "the client's handler ran\n", 25) == 25);
  signal(fault, SIG_DFL);
}

static void say_goodbye(void) { puts("atexit ran"); }

static void signal_launcher(int which) {
  /* Nobody could resume a rank that stopped only after the launcher's death. */
  const char *until_two_stop = "until [ $(grep -ls '(ending) T' /proc/[0-9]*/stat | wc -l) = 2 ]; do sleep 0.02; done";
  if (!strcmp(others, "stop")) REQUIRE(system(until_two_stop) == 0);
  REQUIRE(kill(atoi(getenv("LAUNCHER")), which) == 0);
  others = "sleep";
}

static void leave_a_child(void) {
  if (fork() == 0) execlp("sleep", "sleep", "1000", (char *)NULL);
}

int main(int argc, char **argv) {
  const char *way = argv[1];
  others = argv[2];
  number = argc > 3 ? atoi(argv[3]) : 0;
  if (!strcmp(way, "chained")) signal(SIGSEGV, on_own_fault);
  if (!strcmp(way, "atexit")) atexit(say_goodbye);
  join(&argc, &argv);
  gex_AM_Entry_t handler = {0, exit_in_handler, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "exit"};
  REQUIRE(gex_EP_RegisterHandlers(endpoint, &handler, 1) == GASNET_OK);
  if (getenv("CLEAN_UP")) signal(SIGQUIT, on_quit);
  /* With no newline, this stays in the stream's buffer until the exit. */
  printf("[%u]", rank);
  barrier();

  if (!strcmp(way, "atexit")) return 0;
  if (!strcmp(way, "all")) gasnet_exit(number);
  if (!strcmp(way, "all-threads")) start_threads(8, exit_in_thread), gasnet_exit(number);
  if (!strcmp(way, "one-thread")) start_threads(16, carry_on_in_thread), gasnet_exit(number);
  if (rank != (argc > 4 ? (gex_Rank_t)atoi(argv[4]) : size - 1)) carry_on();

  if (!strcmp(way, "gasnet_exit")) gasnet_exit(number);
  if (!strcmp(way, "return")) return number;
  if (!strcmp(way, "_exit")) _exit(number);
  if (!strcmp(way, "handler")) gex_AM_RequestShort0(team, 0, handler.gex_index, 0);
  if (!strcmp(way, "raise")) raise(number);
  if (!strcmp(way, "orphan")) leave_a_child(), raise(number);
  if (!strcmp(way, "chained")) *(volatile int *)(intptr_t)number = 1;
  if (!strcmp(way, "launcher")) signal_launcher(number);
  carry_on();
}
