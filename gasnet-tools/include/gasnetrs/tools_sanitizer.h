/* What ThreadSanitizer needs in order to judge a client. Part of gasnet_tools.h. */
#ifndef GASNETRS_TOOLS_SANITIZER_H
#define GASNETRS_TOOLS_SANITIZER_H

GASNETT_BEGIN_EXTERNC

typedef struct {
  void (*_synchronize)(void);
  int (*_call)(int (*)(void *), void *);
  void (*_end_process)(int);
} gasnetrs_sanitizer_t;
void gasnetrs_sanitizer_activate(const gasnetrs_sanitizer_t *_hooks);
/* A full fence, which the sanitizer is told of. It does not understand the compiler's. */
void gasnetrs_sanitizer_fence(void);
const char *gasnetrs_sanitizer_suppressions(void);

#if defined(__SANITIZE_THREAD__)
#define GASNETRS_SANITIZE_THREAD 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define GASNETRS_SANITIZE_THREAD 1
#endif
#endif

#ifndef GASNETRS_SANITIZE_THREAD
#define GASNETRS_FENCE(order) __atomic_thread_fence(order)
#define GASNETRS_SANITIZER_FENCE() ((void)0)
#else
#define GASNETRS_FENCE(order) gasnetrs_sanitizer_fence()
#define GASNETRS_SANITIZER_FENCE() gasnetrs_sanitizer_fence()

static void gasnetrs_sanitized_synchronize(void) {
  static int _word;
  __atomic_fetch_add(&_word, 0, __ATOMIC_ACQ_REL);
}

static int gasnetrs_sanitized_call(int (*_function)(void *), void *_argument) { return _function(_argument); }
static void gasnetrs_sanitized_exit(int _status) { _exit(_status); }

__attribute__((__constructor__(101))) static void gasnetrs_sanitized_start(void) {
  static const gasnetrs_sanitizer_t _hooks = {gasnetrs_sanitized_synchronize, gasnetrs_sanitized_call,
                                              gasnetrs_sanitized_exit};
  gasnetrs_sanitizer_activate(&_hooks);
}

/* Only the executable can give default suppressions. Clang links a weak definition in ahead of the client's files, so
 * there ours is a strong one that the linker keeps once. */
#if defined(GASNETRS_NO_TSAN_SUPPRESSIONS)
#elif defined(__clang__) && (defined(PLATFORM_ARCH_X86_64) || defined(PLATFORM_ARCH_AARCH64))
__asm__(".pushsection .text.gasnetrs_tsan,\"axG\",%progbits,__tsan_default_suppressions,comdat\n"
        ".globl __tsan_default_suppressions\n.type __tsan_default_suppressions,%function\n.p2align 2\n"
        "__tsan_default_suppressions:\n"
#ifdef PLATFORM_ARCH_X86_64
        "jmp gasnetrs_sanitizer_suppressions@PLT\n"
#else
        "b gasnetrs_sanitizer_suppressions\n"
#endif
        ".popsection");
#else
const char *__tsan_default_suppressions(void);
__attribute__((__weak__, __visibility__("default"), __no_sanitize_thread__)) const char *__tsan_default_suppressions(void) {
  return gasnetrs_sanitizer_suppressions();
}
#endif
#endif

GASNETT_END_EXTERNC

#endif
