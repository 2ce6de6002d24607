// Messages between two processes with no runtime, as a bound on what any library can do over the same link.
#pragma once

// link_tcp.c or link_uct.c defines these. `socket` is a connected Unix socket.
void open_link(int socket);
void link_send(const char *bytes, size_t size);
// The last `link_send` must leave now.
void link_flush(void);
// Waits for a message, and returns whether `is_right` accepts it.
int link_receive(size_t size, long round, int (*is_right)(const char *bytes, size_t size, long round));

// Gives `size` bytes to the other process, and takes as many from it.
void swap_bytes(const void *mine, void *theirs, size_t size);
void barrier(void);
void broadcast(void *bytes, size_t size);
