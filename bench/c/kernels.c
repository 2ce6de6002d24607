// The communication of two kinds of application.
#include "bench.h"

static uint64_t next_random(uint64_t x) {
  x ^= x << 13;
  x ^= x >> 7;
  return x ^ x << 17;
}

// Every rank XORs random words into random places of a table that has `bytes`, a power of two, on each rank.
// Reading the whole table would swamp a short batch, so the check takes a sample.
void random_access(long n, size_t bytes) {
  enum { IN_FLIGHT = 1024, SAMPLES = 64 };
  static uint64_t updates[IN_FLIGHT];
  // The sample is the table's first words. Their XOR over all ranks must change by that of the updates aimed there.
  uint64_t *table = (uint64_t *)job.window, change = 0, random = 0x9e3779b97f4a7c15u * (n + job.rank);
  size_t words = bytes / 8, sampled = words < SAMPLES ? words : SAMPLES;
  for (size_t i = 0; i < sampled; i++) change ^= table[i];
  barrier();
  for (long i = 0; i < n; i++) {
    updates[i % IN_FLIGHT] = random = next_random(random);
    size_t word = random & (words - 1);
    if (word < sampled) change ^= random;
    start_xor((random >> 32) * job.ranks >> 32, 8 * word, &updates[i % IN_FLIGHT]);
    if ((i + 1) % IN_FLIGHT == 0) finish_started();
  }
  finish_started();
  barrier();
  for (size_t i = 0; i < sampled; i++) change ^= table[i];
  int64_t bits[64], totals[64];
  for (int bit = 0; bit < 64; bit++) bits[bit] = change >> bit & 1;
  sum_over_ranks(totals, bits, 64);
  for (int bit = 0; bit < 64; bit++) CHECK(totals[bit] % 2 == 0);
}

// The ranks form a torus that is as square as their number allows.
static int neighbor(int down, int right) {
  int rows = 1;
  for (int divisor = 2; divisor * divisor <= job.ranks; divisor++)
    if (job.ranks % divisor == 0) rows = divisor;
  int columns = job.ranks / rows;
  return (job.rank / columns + down + rows) % rows * columns + (job.rank + right + columns) % columns;
}

// Every rank has a square of doubles with a border. In a step it writes its four edges, sends them into its neighbors'
// borders, and reads its own. Steps alternate between two squares, as a stencil's do.
void halo_exchange(long n, size_t edge) {
  size_t width = edge + 2, cell = sizeof(double);
  // In cells: the first of an edge, the first of the border that it fills, and the step along both.
  const struct { int next, previous; size_t from, to, step; } sides[4] = {
      {neighbor(-1, 0), neighbor(1, 0), width + 1, (edge + 1) * width + 1, 1},
      {neighbor(1, 0), neighbor(-1, 0), edge * width + 1, 1, 1},
      {neighbor(0, -1), neighbor(0, 1), width + 1, width + edge + 1, width},
      {neighbor(0, 1), neighbor(0, -1), width + edge, width, width},
  };
  double *cells = (double *)job.window;
  for (long round = 0; round < n; round++) {
    size_t square = round % 2 * width * width;
    for (int side = 0; side < 4; side++)
      for (size_t i = 0; i < edge; i++) cells[square + sides[side].from + i * sides[side].step] = round + job.rank;
    for (int side = 0; side < 4; side++) {
      struct strided shape = {cell, edge, sides[side].step * cell, sides[side].step * cell};
      start_shift(sides[side].next, sides[side].previous, (square + sides[side].to) * cell,
                  (square + sides[side].from) * cell, shape);
    }
    finish_shifts();
    for (int side = 0; side < 4; side++)
      for (size_t i = 0; i < edge; i++)
        CHECK(cells[square + sides[side].to + i * sides[side].step] == round + sides[side].previous);
  }
}
