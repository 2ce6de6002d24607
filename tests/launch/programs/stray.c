/* Calls on this rank's own supervisor without the job's token, stays connected, and becomes the program. */
#include "job.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct sockaddr_un address = {.sun_family = AF_UNIX};

static int call(const void *words, size_t length) {
  int connection = socket(AF_UNIX, SOCK_STREAM, 0);
  socklen_t name = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
  REQUIRE(connect(connection, (struct sockaddr *)&address, name) == 0);
  if (length) send(connection, words, length, MSG_NOSIGNAL);
  return connection;
}

int main(int argc, char **argv) {
  const char *contact = getenv("_GASNET_TICKET");
  REQUIRE(argc > 1 && contact);
  snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "gasnet-%s", strrchr(contact, ',') + 1);

  /* A well-formed greeting: its length, its tag, a token of zeroes, the protocol and the rank. */
  char hello[33] = {[0] = 25, [25] = 1, [29] = (char)atoi(contact)}, answer;
  REQUIRE(read(call(hello, sizeof hello), &answer, 1) <= 0);
  call("GET / HTTP/1.0\r\n\r\n", 18);
  call(hello, 10);
  for (int silent = 0; silent < 200; silent++) call(NULL, 0);
  execv(argv[1], argv + 1);
  return 1;
}
