/* What gasnet_tools.h does for a correct program. Compiles as C and as C++. */
#include <sched.h>
#include <sys/resource.h>

#include "annotations.h"
#include "concurrency.h"

GASNETT_IDENT(behaviour_ident, "$Behaviour: kept $");

static void interrupt(int signal) { (void)signal; }

static void clocks(void) {
  const gasnett_tick_t start = gasnett_ticks_now();
  CHECK(gasnett_nsleep(3000000) == 0 && gasnett_ticks_to_us(gasnett_ticks_now() - start) >= 3000);
  CHECK(GASNETT_TICK_MIN < start && start < GASNETT_TICK_MAX);
  CHECK(gasnett_tick_granularityus() > 0 && gasnett_tick_overheadus() > 0);
  CHECK(llabs((int64_t)(gasnett_gettimeofday_us() / 1000000) - time(NULL)) < 100);
  CHECK(gasnett_reghandler(SIGALRM, interrupt) == SIG_DFL);
  ualarm(20000, 20000);
  CHECK(gasnett_nsleep(1000000000000) != 0 && errno == EINTR);
  ualarm(0, 0);
  CHECK(gasnett_reghandler(SIGALRM, SIG_IGN) == interrupt);
}

static void environment(void) {
  char text[8];
  CHECK(!strcmp(gasnett_format_number(3 << 20, text, sizeof text, 1), "3 MB") && gasnett_parse_int(text, 1) == 3 << 20);
  CHECK(!strcmp(gasnett_format_number(1234567890, text, sizeof text, 0), "1234567"));
  gasnett_setenv("SOME_VALUE", " 1.5k\r");
  CHECK(gasnett_getenv_int_withdefault("SOME_VALUE", 7, 1 << 20) == 1536);
  gasnett_setenv("SOME_VALUE", "-3/8");
  CHECK(gasnett_getenv_dbl_withdefault("SOME_VALUE", 7) == -0.375);
  gasnett_setenv("SOME_VALUE", "No");
  CHECK(!gasnett_getenv_yesno_withdefault("SOME_VALUE", 1) && !strcmp(gasnett_getenv_withdefault("SOME_VALUE", ""), "No"));
  gasnett_unsetenv("SOME_VALUE");
  CHECK(!gasnett_getenv("SOME_VALUE") && !gasnett_getenv_withdefault("SOME_VALUE", NULL));
  CHECK(gasnett_getenv_int_withdefault("OTHER_VALUE", 4096, 1) == 4096 && gasnett_getenv_yesno_withdefault("SOME_VALUE", 1));
  CHECK(!gasnett_verboseenv() == !getenv("GASNET_VERBOSEENV"));
  gasnett_envstr_display("SHOWN_TEXT", "word", 0);
  gasnett_envint_display("SHOWN_SIZE", 2048, 1, 1);
  gasnett_envdbl_display("SHOWN_REAL", 0.5, 0);
}

static void bytes(void) {
  const char source[] = {0, 1, 0, 0, 2};
  char copy[sizeof source];
  CHECK(gasnett_count0s_copy(copy, source, sizeof source) == 3 && !memcmp(copy, source, sizeof source));
  CHECK(gasnett_count0s(source, 2) == 1 && gasnett_count0s(NULL, 0) == 0);
  CHECK(gasnett_count0s_uint32_t(0x100) == 3 && gasnett_count0s_uint64_t(0x101) == 6 && gasnett_count0s_uintptr_t(0) == 8);
  CHECK(gasnett_checksum("ab", 2) != gasnett_checksum("ba", 2) && gasnett_checksum(copy, 5) == gasnett_checksum(source, 5));
}

static void descriptions(void) {
  char text[1000];
  CHECK(gasnett_format_dt(NULL, 8) == sizeof "GEX_DT_U64" && gasnett_format_dt(text, 8) && !strcmp(text, "GEX_DT_U64"));
  CHECK(gasnett_format_op(text, 9) == strlen(text) + 1 && strstr(text, "GEX_OP_AND") && strstr(text, "GEX_OP_ADD"));
  CHECK(gasnett_format_ti(text, 16) && !strcmp(text, "GEX_TI_EP"));

  void *const widest = (void *)UINTPTR_MAX, *const pair[] = {(void *)0x10, (void *)3};
  gasnett_format_memveclist(text, 1, pair);
  CHECK(!strcmp(text, "[3 bytes at 0x10]"));
  gasnett_format_addrlist(text, 2, pair, 8);
  CHECK(!strcmp(text, "8 bytes at each of [0x10, 0x3]"));
  const ptrdiff_t strides[] = {PTRDIFF_MIN, PTRDIFF_MIN, PTRDIFF_MIN};
  const size_t counts[] = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
  for (size_t levels = 0; levels <= 3; levels++) {
    gasnett_format_putsgets(text, NULL, NULL, UINT32_MAX, widest, strides, widest, strides, SIZE_MAX, counts, levels);
    CHECK(strlen(text) < gasnett_format_putsgets_bufsz(levels));
  }
}

static rlim_t soft_cpu_limit(void) {
  struct rlimit limit;
  CHECK(!getrlimit(RLIMIT_CPU, &limit));
  return limit.rlim_cur;
}

static void process(const char *program) {
  char host[256];
  CHECK(!gethostname(host, sizeof host) && !strcmp(gasnett_gethostname(), host));
  CHECK(!strcmp(gasnett_exe_name(), realpath(program, NULL)));
  CHECK(gasnett_getPhysMemSz(1) == (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) && gasnett_isLittleEndian());
  CHECK(!strcmp(gasnett_release_version_str(), _STRINGIFY(GASNETI_RELEASE_VERSION)));
  CHECK(gasnett_release_version() == GASNETT_RELEASE_VERSION_MAJOR * 1000000u + GASNETT_RELEASE_VERSION_MINOR * 10000u);

  CHECK(GASNETT_PAGESIZE % sysconf(_SC_PAGESIZE) == 0 && GASNETT_CACHE_LINE_BYTES >= 64);
#ifdef GASNET_DEBUG
  CHECK(strstr(gasnett_performance_warning_str(), "debug"));
#endif

  cpu_set_t allowed;
  const int cpu = sched_getcpu();
  CHECK(gasnett_set_affinity(cpu + gasnett_cpu_count()) == 0 && !sched_getaffinity(0, sizeof allowed, &allowed));
  CHECK(CPU_COUNT(&allowed) == 1 && CPU_ISSET(cpu, &allowed));

  struct rlimit limit = {1000, 2000};
  CHECK(!setrlimit(RLIMIT_CPU, &limit));
  gasnett_setenv("GASNET_MAXIMIZE_RLIMIT_CPU", "0");
  CHECK(gasnett_maximize_rlimits() && gasnett_maximize_rlimit(RLIMIT_CPU, "RLIMIT_CPU") && soft_cpu_limit() == 1000);
  gasnett_unsetenv("GASNET_MAXIMIZE_RLIMIT_CPU");
  CHECK(gasnett_maximize_rlimits() && soft_cpu_limit() == 2000 && !gasnett_maximize_rlimit(-1, "NOTHING"));
}

static void not_reached(void) { _exit(1); }

int main(int argc, char **argv) {
  GASNETT_UNUSED_ARGS1(argc);
  annotations();
  atomics();
  threads();
  fences();
  clocks();
  environment();
  bytes();
  descriptions();
  process(argv[0]);
  printf("done, thread mode %s", _STRINGIFY(GASNETT_THREAD_MODEL));
  atexit(not_reached);
  gasnett_close_streams();
  gasnett_close_streams();
  gasnett_flush_streams();
  gasnett_killmyprocess(0);
}
