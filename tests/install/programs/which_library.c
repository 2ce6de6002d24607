/* Each rank prints the path of the libgasnet that it runs on. */
#include <dlfcn.h>
#include <gasnetex.h>

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  Dl_info library;
  if (gex_Client_Init(&client, &endpoint, &team, "WHICH", &argc, &argv, 0) != GASNET_OK) return 1;
  if (!dladdr(dlsym(RTLD_DEFAULT, "gasnet_exit"), &library)) gasnet_exit(1);
  puts(library.dli_fname);
  fflush(stdout);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  gasnet_exit(0);
}
