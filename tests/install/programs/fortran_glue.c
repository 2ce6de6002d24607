/* The C layer of fortran_ending.f90. */
#include <gasnet.h>

static gex_TM_t team;

void join(void) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_Client_Init(&client, &endpoint, &team, "fortran", NULL, NULL, 0);
}

void barrier(void) {
  gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
  gasnet_barrier_wait(0, GASNET_BARRIERFLAG_ANONYMOUS);
}
