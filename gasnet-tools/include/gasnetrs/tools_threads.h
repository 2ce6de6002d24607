/* Locks and per-thread data. Part of gasnet_tools.h.
 * Locks are real in every thread mode, and misuse is a fatal error in every build rather than a hang. */
#ifndef GASNETRS_TOOLS_THREADS_H
#define GASNETRS_TOOLS_THREADS_H

GASNETT_BEGIN_EXTERNC

#ifdef GASNET_DEBUG
#define GASNETRS_ASSERT_LOCK(holds, lock, state) \
  ((holds) ? (void)0 : gasnett_fatalerror("this thread should " state " the lock %s", #lock))
#else
#define GASNETRS_ASSERT_LOCK(holds, lock, state) ((void)sizeof(holds))
#endif

typedef struct {
  pthread_mutex_t _mutex;
  uintptr_t _owner;
} gasnett_mutex_t;
#define GASNETT_MUTEX_INITIALIZER {PTHREAD_MUTEX_INITIALIZER, 0}

void gasnett_mutex_init(gasnett_mutex_t *);
void gasnett_mutex_destroy(gasnett_mutex_t *);
int gasnett_mutex_destroy_ignoreerr(gasnett_mutex_t *);
void gasnett_mutex_lock(gasnett_mutex_t *);
int gasnett_mutex_trylock(gasnett_mutex_t *);
void gasnett_mutex_unlock(gasnett_mutex_t *);
int gasnetrs_mutex_is_mine(const gasnett_mutex_t *);
#define gasnett_mutex_assertlocked(lock) GASNETRS_ASSERT_LOCK(gasnetrs_mutex_is_mine(lock), lock, "hold")
#define gasnett_mutex_assertunlocked(lock) GASNETRS_ASSERT_LOCK(!gasnetrs_mutex_is_mine(lock), lock, "not hold")

typedef pthread_cond_t gasnett_cond_t;
#define GASNETT_COND_INITIALIZER PTHREAD_COND_INITIALIZER
#define gasnett_cond_init(cond) ((void)pthread_cond_init(cond, NULL))
#define gasnett_cond_destroy(cond) ((void)pthread_cond_destroy(cond))
#define gasnett_cond_signal(cond) ((void)pthread_cond_signal(cond))
#define gasnett_cond_broadcast(cond) ((void)pthread_cond_broadcast(cond))

/* Inline, because cancelling the waiter unwinds its stack, which must then hold no frame of the library. */
static __inline__ void gasnett_cond_wait(gasnett_cond_t *_cond, gasnett_mutex_t *_lock) {
  if (!gasnetrs_mutex_is_mine(_lock)) gasnett_fatalerror_nopos("gasnett_cond_wait: this thread does not hold the mutex");
  const uintptr_t _me = __atomic_exchange_n(&_lock->_owner, 0, __ATOMIC_RELAXED);
  pthread_cond_wait(_cond, &_lock->_mutex);
  __atomic_store_n(&_lock->_owner, _me, __ATOMIC_RELAXED);
}

/* Room for a pthread_rwlock_t, which strict C99 does not declare. */
typedef struct {
  uint64_t _room[8];
} gasnett_rwlock_t;
#define GASNETT_RWLOCK_INITIALIZER {{0}}

void gasnett_rwlock_init(gasnett_rwlock_t *);
void gasnett_rwlock_destroy(gasnett_rwlock_t *);
void gasnett_rwlock_rdlock(gasnett_rwlock_t *);
void gasnett_rwlock_wrlock(gasnett_rwlock_t *);
int gasnett_rwlock_tryrdlock(gasnett_rwlock_t *);
int gasnett_rwlock_trywrlock(gasnett_rwlock_t *);
void gasnett_rwlock_unlock(gasnett_rwlock_t *);
/* How this thread holds the lock: 0 not at all, 1 to read, 2 to write. */
int gasnetrs_rwlock_hold(const gasnett_rwlock_t *);
#define gasnett_rwlock_assertunlocked(lock) GASNETRS_ASSERT_LOCK(gasnetrs_rwlock_hold(lock) == 0, lock, "not hold")
#define gasnett_rwlock_assertlocked(lock) GASNETRS_ASSERT_LOCK(gasnetrs_rwlock_hold(lock) != 0, lock, "hold")
#define gasnett_rwlock_assertrdlocked(lock) GASNETRS_ASSERT_LOCK(gasnetrs_rwlock_hold(lock) == 1, lock, "read-hold")
#define gasnett_rwlock_assertwrlocked(lock) GASNETRS_ASSERT_LOCK(gasnetrs_rwlock_hold(lock) == 2, lock, "write-hold")

/* A key is a thread-local variable, which needs no set-up. Clients take this function's address. */
static __inline__ void _gasneti_threadkey_init(void **_slot) { (void)_slot; }
#define GASNETT_THREADKEY_DECLARE(key) extern __thread void *gasnetrs_key_##key
#define GASNETT_THREADKEY_DEFINE(key) __thread void *gasnetrs_key_##key
#define gasnett_threadkey_init(key) _gasneti_threadkey_init(&gasnetrs_key_##key)
#define gasnett_threadkey_get(key) (gasnetrs_key_##key)
#define gasnett_threadkey_set(key, value) ((void)(gasnetrs_key_##key = (value)))
#define gasnett_threadkey_get_noinit(key) (gasnetrs_key_##key)
#define gasnett_threadkey_set_noinit(key, value) ((void)(gasnetrs_key_##key = (value)))

GASNETT_END_EXTERNC

#endif
