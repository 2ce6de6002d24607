/* A test double for Cray's PMI library. It keeps its one value in a file in the working directory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int PMI2_Init(int *spawned, int *size, int *rank, int *appnum) {
  *spawned = *appnum = 0;
  *size = atoi(getenv("DOUBLE_SIZE"));
  *rank = atoi(getenv("PALS_RANKID"));
  return 0;
}

int PMI2_Job_GetId(char *job, int room) { return snprintf(job, (size_t)room, "%s", getenv("PALS_APID")) < 0; }

int PMI2_KVS_Put(const char *key, const char *value) {
  /* The real one refuses these. */
  if (strpbrk(key, "/;=") || strpbrk(value, "/;=")) return 1;
  return symlink(value, getenv("PALS_APID"));
}

int PMI2_KVS_Fence(void) {
  char byte;
  while (readlink(getenv("PALS_APID"), &byte, 1) < 0) usleep(1000);
  return 0;
}

int PMI2_KVS_Get(const char *job, int source, const char *key, char *value, int room, int *length) {
  *length = (int)readlink(job, value, (size_t)room);
  return *length < 0 || source != 0 || !*key;
}

int PMI2_Finalize(void) { return 0; }

int PMI2_Abort(int whole_job, const char *message) { exit(whole_job && message); }
