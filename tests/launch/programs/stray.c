/* Calls on this rank's own supervisor without the job's token, stays connected, and becomes the program. */
#include "job.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct sockaddr_un address = {.sun_family = AF_UNIX};

static int call(const void *words, size_t length) {
  int door = socket(AF_UNIX, SOCK_STREAM, 0);
  socklen_t name = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
  REQUIRE(connect(door, (struct sockaddr *)&address, name) == 0);
  if (length) send(door, words, length, MSG_NOSIGNAL);
  return door;
}

int main(int argc, char **argv) {
  const char *ticket = getenv("_GASNET_TICKET");
  REQUIRE(argc > 1 && ticket);
  snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "gasnet-%s", strrchr(ticket, ',') + 1);

  /* A well-formed greeting: its length, its tag, a token of zeroes, the protocol and the rank. */
  char hello[33] = {[0] = 25, [25] = 1, [29] = (char)atoi(ticket)}, answer;
  REQUIRE(read(call(hello, sizeof hello), &answer, 1) <= 0);
  call("GET / HTTP/1.0\r\n\r\n", 18);
  call(hello, 10);
  for (int silent = 0; silent < 200; silent++) call(NULL, 0);
  execv(argv[1], argv + 1);
  return 1;
}
