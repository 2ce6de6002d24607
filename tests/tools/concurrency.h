/* The part of behaviour.c about atomics, fences, locks and thread keys. */
#include "check.h"

GASNETT_THREADKEY_DECLARE(own_data);
GASNETT_THREADKEY_DEFINE(own_data);

#define CHECK_ATOMICS(family, top)                                                                    \
  do {                                                                                                \
    family##_t word = family##_init(-2);                                                              \
    CHECK(sizeof word == sizeof(top) && family##_read(&word, GASNETT_ATOMIC_ACQ) == top - 1);         \
    family##_increment(&word, GASNETT_ATOMIC_REL);                                                    \
    CHECK(family##_add(&word, 4, GASNETT_ATOMIC_MB_POST) == 3 && family##_subtract(&word, 1, 0) == 2); \
    CHECK(!family##_decrement_and_test(&word, 0));                                                    \
    CHECK(family##_decrement_and_test(&word, GASNETT_ATOMIC_ACQ_IF_TRUE));                            \
    family##_decrement(&word, 0);                                                                     \
    CHECK(!family##_compare_and_swap(&word, 0, 1, 0) && family##_compare_and_swap(&word, top, 5, 0)); \
    CHECK(family##_swap(&word, 6, 0) == 5);                                                           \
    family##_set(&word, 7, GASNETT_ATOMIC_MB_PRE);                                                    \
    CHECK(family##_read(&word, 0) == 7);                                                              \
  } while (0)

static void atomics(void) {
  CHECK_ATOMICS(gasnett_atomic, GASNETT_ATOMIC_MAX);
  CHECK_ATOMICS(gasnett_atomic32, UINT32_MAX);
  CHECK_ATOMICS(gasnett_atomic64, UINT64_MAX);
  CHECK_ATOMICS(gasnett_strongatomic, GASNETT_ATOMIC_MAX);
  CHECK_ATOMICS(gasnett_strongatomic32, UINT32_MAX);
  CHECK_ATOMICS(gasnett_strongatomic64, UINT64_MAX);
  CHECK(gasnett_atomic_signed(GASNETT_ATOMIC_MAX) == -1);
  CHECK(gasnett_atomic_signed(GASNETT_ATOMIC_SIGNED_MAX + 1u) == GASNETT_ATOMIC_SIGNED_MIN);
  double real = 1;
  gasnett_atomic64_set((gasnett_atomic64_t *)&real, 0x4000000000000000, 0);
  CHECK(real == 2);
}

enum { THREADS = 4, ROUNDS = 20000 };
static gasnett_mutex_t mutex = GASNETT_MUTEX_INITIALIZER;
static gasnett_cond_t turn_changed = GASNETT_COND_INITIALIZER;
static gasnett_rwlock_t rwlock = GASNETT_RWLOCK_INITIALIZER;
static gasnett_atomic_t counted = gasnett_atomic_init(0);
static intptr_t turn, under_mutex, under_rwlock[2];

static void *contend(void *number) {
  gasnett_threadkey_init(own_data);
  CHECK(!gasnett_threadkey_get_noinit(own_data));
  gasnett_threadkey_set(own_data, &number);
  for (int round = 0; round < ROUNDS; round++) {
    gasnett_atomic_increment(&counted, 0);
    gasnett_mutex_lock(&mutex);
    under_mutex++;
    gasnett_mutex_unlock(&mutex);
    if (round % 10) {
      gasnett_rwlock_rdlock(&rwlock);
      gasnett_rwlock_assertrdlocked(&rwlock);
      CHECK(under_rwlock[0] == under_rwlock[1]);
    } else {
      gasnett_rwlock_wrlock(&rwlock);
      gasnett_rwlock_assertwrlocked(&rwlock);
      under_rwlock[0]++;
      gasnett_spinloop_hint();
      under_rwlock[1]++;
    }
    gasnett_rwlock_unlock(&rwlock);
    gasnett_rwlock_assertunlocked(&rwlock);
  }
  gasnett_mutex_lock(&mutex);
  while (turn != THREADS - 1 - (intptr_t)number) gasnett_cond_wait(&turn_changed, &mutex);
  gasnett_mutex_assertlocked(&mutex);
  turn++;
  gasnett_cond_broadcast(&turn_changed);
  gasnett_mutex_unlock(&mutex);
  CHECK(gasnett_threadkey_get(own_data) == &number);
  return NULL;
}

static void *try_held_locks(void *unused) {
  gasnett_mutex_assertunlocked(&mutex);
  CHECK(gasnett_mutex_trylock(&mutex) == EBUSY && gasnett_rwlock_trywrlock(&rwlock) == EBUSY);
  CHECK(gasnett_rwlock_tryrdlock(&rwlock) == 0);
  gasnett_rwlock_unlock(&rwlock);
  return unused;
}

static void threads(void) {
  pthread_t started[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(started + i, NULL, contend, (void *)i));
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(started[i], NULL));
  CHECK(gasnett_atomic_read(&counted, 0) == THREADS * ROUNDS && under_mutex == THREADS * ROUNDS);
  CHECK(under_rwlock[1] == THREADS * ROUNDS / 10 && turn == THREADS);

  gasnett_mutex_destroy(&mutex);
  gasnett_mutex_init(&mutex);
  gasnett_rwlock_destroy(&rwlock);
  gasnett_rwlock_init(&rwlock);
  CHECK(gasnett_mutex_trylock(&mutex) == 0 && gasnett_rwlock_tryrdlock(&rwlock) == 0);
  CHECK(!pthread_create(started, NULL, try_held_locks, NULL) && !pthread_join(started[0], NULL));
  CHECK(gasnett_mutex_destroy_ignoreerr(&mutex) == EBUSY);
}

static gasnett_atomic_t raised[2], arrived;
static int saw_other[2][ROUNDS / 10];

/* Each thread raises its flag and then reads the other's. With a full fence between, one of them must see it. */
static void *raise_and_look(void *number) {
  const intptr_t own = (intptr_t)number;
  for (unsigned round = 1; round <= ROUNDS / 10; round++) {
    gasnett_atomic_increment(&arrived, GASNETT_ATOMIC_NONE);
    for (int spins = 0; gasnett_atomic_read(&arrived, 0) < 2 * round; spins++) {
      if (spins > 1000) gasnett_nsleep(1000);
    }
    gasnett_atomic_set(raised + own, round, 0);
    gasnett_local_mb();
    saw_other[own][round - 1] = gasnett_atomic_read(raised + !own, 0) >= round;
  }
  return NULL;
}

static void fences(void) {
  pthread_t other;
  CHECK(!pthread_create(&other, NULL, raise_and_look, (void *)1));
  raise_and_look(NULL);
  CHECK(!pthread_join(other, NULL));
  for (int round = 0; round < ROUNDS / 10; round++) CHECK(saw_other[0][round] || saw_other[1][round]);
}
