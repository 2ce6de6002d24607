/* A stand-in for psm2: a libfabric plug-in that binds the process to one core unless HFI_NO_CPUAFFINITY is set.
 * With ALWAYS_BIND it stands for a library that reads no such variable. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>

__attribute__((constructor)) static void bind_to_one_core(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (getenv("ALWAYS_BIND") || !getenv("HFI_NO_CPUAFFINITY")) sched_setaffinity(0, sizeof one, &one);
}
