/* A signal interrupts malloc on rank 0, and its handler calls gasnet_exit: in_malloc STATUS
 * Another thread holds a stream's lock for good, as one does that waits for the interrupted malloc's lock. */
#include "job.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static __thread volatile int is_interrupted, is_armed;
static int status;
static sem_t has_locked;

static void enter_allocator(void) {
  static const char complaint[] = "ERROR: the allocator was entered twice\n";
  if (is_interrupted) _exit(write(STDERR_FILENO, complaint, sizeof complaint - 1) > 0 ? 98 : 97);
  if (is_armed) is_interrupted = 1, raise(SIGALRM);
}

void *malloc(size_t bytes) { return enter_allocator(), __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return enter_allocator(), __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return enter_allocator(), __libc_realloc(old, bytes); }
void *memalign(size_t alignment, size_t bytes) { return enter_allocator(), __libc_memalign(alignment, bytes); }
int posix_memalign(void **made, size_t alignment, size_t bytes) { return !(*made = memalign(alignment, bytes)); }
void free(void *old) { enter_allocator(), __libc_free(old); }

static void on_alarm(int signal) {
  (void)signal;
  gasnet_exit(status);
}

static void *hold_stream(void *stream) {
  flockfile(stream);
  fputs("the locked stream's text\n", stream);
  sem_post(&has_locked);
  for (;;) pause();
  return NULL;
}

static void ignore(gex_Token_t token) { (void)token; }

int main(int argc, char **argv) {
  status = atoi(argv[1]);
  join(&argc, &argv);
  gex_AM_Entry_t handler = {0, ignore, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "ignore"};
  REQUIRE(gex_EP_RegisterHandlers(endpoint, &handler, 1) == GASNET_OK);
  barrier();
  if (rank != 0) {
    gex_AM_RequestShort0(team, 0, handler.gex_index, 0);
    gasnet_exit(status);
  }
  pthread_t holder;
  REQUIRE(sem_init(&has_locked, 0, 0) == 0);
  REQUIRE(pthread_create(&holder, NULL, hold_stream, fdopen(dup(STDOUT_FILENO), "w")) == 0);
  REQUIRE(sem_wait(&has_locked) == 0);
  signal(SIGALRM, on_alarm);
  is_armed = 1;
  void *volatile never = malloc(1);
  return never ? 96 : 95;
}
