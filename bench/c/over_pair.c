// Start-up and the message benchmarks over a bare link.
#include "bench.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int control;

void join(int *argc, char ***argv) {
  (void)argc, (void)argv;
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  int rank = child == 0;
  if (rank) prctl(PR_SET_PDEATHSIG, SIGKILL);
  job = (struct job){.rank = rank, .ranks = 2, .host_rank = rank, .host_ranks = 2};
  close(ends[!rank]);
  open_link(control = ends[rank]);
}

void open_window(size_t bytes) { CHECK((job.window = aligned_alloc(4096, bytes))); }

void leave(int status) {
  int other = 0;
  if (job.rank == 0 && status == 0) wait(&other);
  exit(status || other);
}

// It spins, since a CPU that sleeps may be moved.
void swap_bytes(const void *mine, void *theirs, size_t size) {
  CHECK(write(control, mine, size) == (ssize_t)size);
  ssize_t got;
  while ((got = recv(control, theirs, size, MSG_DONTWAIT)) < 0) {}
  CHECK(got == (ssize_t)size);
}

void barrier(void) { swap_bytes("", &(char){0}, 1); }

void broadcast(void *bytes, size_t size) {
  char ignored[size];
  swap_bytes(bytes, job.rank == 0 ? ignored : bytes, size);
}

void round_trips(long n, size_t size) {
  for (long round = 0; round < n; round++) {
    if (job.rank != 0) CHECK(link_receive(size, round, is_stamped));
    stamp(job.buffer, size, round);
    link_send(job.buffer, size);
    link_flush();
    if (job.rank == 0) CHECK(link_receive(size, round, is_stamped));
  }
}

static int is_filler(const char *bytes, size_t size, long round) {
  (void)round;
  return is_filled(bytes, size);
}

void message_flood(long n, size_t size) {
  memset(job.buffer, FILLER, size);
  for (long i = 0; i < n; i++)
    if (job.rank == 0) link_send(job.buffer, size);
    else CHECK(link_receive(size, i, is_filler));
  link_flush();
}
