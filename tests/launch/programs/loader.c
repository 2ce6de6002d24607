/* Loads a client, runs it, unloads it and returns. This program itself knows nothing of GASNet. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *client = dlopen(argv[argc - 1], RTLD_NOW);
  if (!client) return puts(dlerror()), 1;
  ((void (*)(void))dlsym(client, "run"))();
  return dlclose(client);
}
