/* A job in unusual processes: process CASE [KIBIBYTES], or process no-epoll COMMAND... */
#include "job.h"

#include "deny.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>

static pthread_t main_thread;

static pthread_t start_thread(void *(*work)(void *), size_t stack) {
  const size_t least = PTHREAD_STACK_MIN;
  pthread_t thread;
  pthread_attr_t attributes;
  REQUIRE(pthread_attr_init(&attributes) == 0);
  REQUIRE(pthread_attr_setstacksize(&attributes, stack < least ? least : stack) == 0);
  REQUIRE(pthread_create(&thread, &attributes, work, NULL) == 0);
  return thread;
}

static void *finish(void *unused) {
  pass_round(7);
  fprintf(stderr, "rank %u finished\n", rank);
  return unused;
}

static void outlive_main(void) {
  REQUIRE(pthread_join(main_thread, NULL) == 0);
  usleep(300000); /* The library must not take the end of main for the end of the client. */
}

static void *finish_after_main(void *unused) {
  outlive_main();
  return finish(unused);
}

static void *join_after_main(void *unused) {
  outlive_main();
  join(NULL, NULL);
  attach();
  pass_round(1);
  return finish(unused);
}

static void reply(gex_Token_t token, gex_AM_Arg_t index) {
  if (index) gex_AM_ReplyShort1(token, index, 0, 0);
}

static void *use_small_stack(void *unused) {
  gex_TM_t half;
  gex_EP_t extra;
  gex_AM_Entry_t handler = {0, reply, GEX_FLAG_AM_REQREP | GEX_FLAG_AM_SHORT, 1, NULL, "reply"};
  attach();
  REQUIRE(gex_EP_RegisterHandlers(endpoint, &handler, 1) == GASNET_OK);
  REQUIRE(gex_EP_Create(&extra, client, GEX_EP_CAPABILITY_RMA, 0) == GASNET_OK);
  /* Enough teams for the library's table of them to grow. */
  for (int count = 0; count < 257; count++) gex_TM_Split(&half, team, rank / 2, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
  int32_t one = 1, members;
  gex_Event_Wait(gex_Coll_ReduceToAllNB(half, &members, &one, GEX_DT_I32, 4, 1, GEX_OP_ADD, NULL, NULL, 0));
  REQUIRE(members == (int32_t)gex_TM_QuerySize(half));
  gex_AM_RequestShort1(team, (rank + 1) % size, handler.gex_index, 0, handler.gex_index);
  pass_round(7);
  /* A formatted write to stderr would take half of this stack. */
  printf("rank %u finished\n", rank);
  gasnet_exit(0);
  return unused;
}

static void require_closed(int descriptor) {
  char byte = 0;
  REQUIRE(write(descriptor, &byte, 1) == -1 && errno == EBADF);
  REQUIRE(read(descriptor, &byte, 1) == -1 && errno == EBADF);
}

int main(int argc, char **argv) {
  const char *which = argv[1];
  main_thread = pthread_self();
  if (!strcmp(which, "no-epoll")) {
    deny(SYS_epoll_pwait, ENOMEM);
    REQUIRE(execvp(argv[2], argv + 2) == 0);
  }
  /* Much of /proc/self goes with the main thread. Rank 0 keeps its own, so that the ranks differ. */
  if (!strcmp(which, "late-init") && atoi(getenv("_GASNET_TICKET")) != 0)
    start_thread(join_after_main, 1 << 20), pthread_exit(NULL);
  /* Here and not in a shell, since the launcher would open them again. */
  if (!strcmp(which, "closed")) close(STDIN_FILENO), close(STDOUT_FILENO);
  join(&argc, &argv);
  if (!strcmp(which, "small-stack")) pthread_join(start_thread(use_small_stack, atoi(argv[2]) << 10), NULL);
  attach();
  pass_round(1);
  if (!strcmp(which, "pthread_exit")) start_thread(finish_after_main, 1 << 20), pthread_exit(NULL);
  /* The other ranks may be given /dev/null for input. */
  if (!strcmp(which, "closed") && rank == 0) require_closed(STDIN_FILENO);
  if (!strcmp(which, "closed")) require_closed(STDOUT_FILENO), puts("for nobody");
  if (!strcmp(which, "membarrier")) deny(SYS_membarrier, EPERM);
  return pthread_join(start_thread(finish, 1 << 20), NULL);
}
