// A loopback TCP connection that is polled without a pause. A flood's messages are combined.
#include "bench.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

// As much as a Short message takes on the wire.
enum { HEADER = 32, BATCH = 64 << 10 };
static int connection;
static char output[2 * BATCH + HEADER], input[2 * BATCH + HEADER];
static size_t written, filled, taken;

void open_link(int control) {
  (void)control;
  struct sockaddr_in mine = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}, theirs;
  connection = socket(AF_INET, SOCK_STREAM, 0);
  if (job.rank == 0) {
    CHECK(bind(connection, (struct sockaddr *)&mine, sizeof mine) == 0 && listen(connection, 1) == 0);
    CHECK(getsockname(connection, (struct sockaddr *)&mine, &(socklen_t){sizeof mine}) == 0);
  }
  swap_bytes(&mine, &theirs, sizeof mine);
  if (job.rank == 0) connection = accept(connection, NULL, NULL);
  else CHECK(connect(connection, (struct sockaddr *)&theirs, sizeof theirs) == 0);
  CHECK(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
}

size_t longest_message(void) { return BATCH; }

void link_flush(void) {
  if (written) CHECK(send(connection, output, written, 0) == (ssize_t)written);
  written = 0;
}

void link_send(const char *bytes, size_t size) {
  memcpy(output + written + HEADER, bytes, size);
  if ((written += HEADER + size) >= BATCH) link_flush();
}

int link_receive(size_t size, long round, int (*is_right)(const char *, size_t, long)) {
  while (filled - taken < HEADER + size) {
    memmove(input, input + taken, filled -= taken);
    taken = 0;
    ssize_t got = recv(connection, input + filled, sizeof input - filled, MSG_DONTWAIT);
    CHECK(got > 0 || (got < 0 && errno == EAGAIN));
    if (got > 0) filled += got;
  }
  taken += HEADER + size;
  return is_right(input + taken - size, size, round);
}
