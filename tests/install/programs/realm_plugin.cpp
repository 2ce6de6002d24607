// Realm keeps GASNet in a shared object that it opens with dlopen, and starts it from there.
#include <gasnetex.h>
#include <gasnet_coll.h>
#include <gasnet_tools.h>

// Realm names these two to quiet a warning about unused functions.
const void *private_names[] = {(void *)_gasneti_threadkey_init, (void *)_gasnett_trace_printf_noop};

extern "C" __attribute__((visibility("default"))) int run() {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  size_t promised = gex_AM_LUBRequestMedium();
  if (gex_Client_Init(&client, &endpoint, &team, "REALM", nullptr, nullptr, 0) != GASNET_OK) return 1;
  if (promised < 512 || promised != gex_AM_LUBRequestMedium()) gasnet_exit(1);
  printf("%u ranks\n", gex_TM_QuerySize(team));
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  return 0;
}
