/* Counters in memory that every rank of one host maps, so that ranks can meet without GASNet. */
#ifndef OUTSIDE_H
#define OUTSIDE_H

#include "harness.h"

enum { SHARED_COUNTERS = 16 };

/* Collective: zeroes the counters, and starts the time limit of LIVENESS_SECONDS, or else 60. */
void share_counters(void);
void add_shared(int counter, uint32_t amount);
uint32_t read_shared(int counter);

/* Ends the job once the time limit has passed, which only a hang brings about. */
#define CHECK_NO_HANG(awaited) check_no_hang(__FILE__, __LINE__, awaited)
void check_no_hang(const char *file, int line, const char *awaited);

/* Set while this rank stays out of the library. */
extern volatile int computing;
void compute_for(unsigned milliseconds);
#define COMPUTE_UNTIL(condition) \
  while (!(condition)) compute_for(1), CHECK_NO_HANG(#condition)
#define POLL_UNTIL(condition) \
  while (!(condition)) gasnet_AMPoll(), CHECK_NO_HANG(#condition)

#endif
