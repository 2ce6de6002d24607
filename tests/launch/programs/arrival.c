/* Says what reached each rank: arrival [args ... | env NAME... | input | lines | directory | system COMMAND] */
#include "job.h"

static void print_hex(const char *label, const char *text) {
  printf("%u %s=", rank, label);
  if (!text) printf("unset");
  for (; text && *text; text++) printf("%02x", (unsigned char)*text);
  printf("\n");
}

static void sum_input(void) {
  long number, count = 0, sum = 0;
  while (scanf("%ld", &number) == 1) count++, sum += number;
  printf("%u read %ld numbers with sum %ld\n", rank, count, sum);
}

/* Many small writes, which a relay must not mix with another rank's. */
static void print_lines(void) {
  for (int line = 0; line < 500; line++) {
    for (int piece = 0; piece < 100; piece++) printf("%u", rank);
    printf("\n");
  }
}

int main(int argc, char **argv) {
  join(&argc, &argv);
  attach();
  pass_round(100);
  const char *what = argc > 1 ? argv[1] : "";
  if (!strcmp(what, "args")) {
    for (int index = 2; index < argc; index++) print_hex("arg", argv[index]);
  } else if (!strcmp(what, "env")) {
    for (int index = 2; index < argc; index++) print_hex(argv[index], getenv(argv[index]));
  } else if (!strcmp(what, "input")) {
    sum_input();
  } else if (!strcmp(what, "lines")) {
    print_lines();
  } else if (!strcmp(what, "directory")) {
    print_hex("directory", getcwd(NULL, 0));
  } else if (!strcmp(what, "system")) {
    if (rank == 0) REQUIRE(system(argv[2]) == 0);
    barrier();
    introduce();
  } else {
    introduce();
  }
  pass_round(200);
  return 0;
}
