/* Handler-safe locks. Part of gasnetex.h. */
#ifndef GASNETRS_LOCKS_H
#define GASNETRS_LOCKS_H

/* One layout for all builds, so that a checking library can stand in for any other. */
typedef struct {
  pthread_mutex_t _mutex;
  uintptr_t _for_checks[3];
} gex_HSL_t;

#define GEX_HSL_INITIALIZER {PTHREAD_MUTEX_INITIALIZER, {0, 0, 0}}

void gex_HSL_Init(gex_HSL_t *_lock);
void gex_HSL_Destroy(gex_HSL_t *_lock);
void gex_HSL_Lock(gex_HSL_t *_lock);
void gex_HSL_Unlock(gex_HSL_t *_lock);
int gex_HSL_Trylock(gex_HSL_t *_lock);

#endif
