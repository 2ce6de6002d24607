/* Prints the commonest words of a text file: word_count FILE
 *
 * The ranks share out the lines. Each word travels in an active message to the rank that owns its hash, which counts
 * it. Then every rank puts its best words into rank 0's segment. */
#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gasnetex.h>

enum { COUNT_WORD = GEX_AM_INDEX_BASE, WORD_COUNTED };
enum { BEST = 5, LONGEST_WORD = 55 };

typedef struct {
  char word[LONGEST_WORD + 1];
  long count;
} Tally;

/* Handlers may run on the library's progress thread. */
static gex_HSL_t tallies_lock = GEX_HSL_INITIALIZER;
static void *tallies;
static gasnett_atomic_t unanswered = gasnett_atomic_init(0);
static Tally best[BEST + 1];

static int by_word(const void *a, const void *b) { return strcmp(((const Tally *)a)->word, ((const Tally *)b)->word); }

static int by_count(const void *a, const void *b) {
  long lead = ((const Tally *)b)->count - ((const Tally *)a)->count;
  return lead ? (lead > 0 ? 1 : -1) : by_word(a, b);
}

static void count_word(gex_Token_t token, void *word, size_t length) {
  Tally *fresh = calloc(1, sizeof *fresh);
  if (!fresh) gasnett_fatalerror("out of memory");
  memcpy(fresh->word, word, length);
  gex_HSL_Lock(&tallies_lock);
  Tally **found = tsearch(fresh, &tallies, by_word);
  if (!found) gasnett_fatalerror("out of memory");
  if ((*found)->count++ > 0) free(fresh);
  gex_HSL_Unlock(&tallies_lock);
  gex_AM_ReplyShort0(token, WORD_COUNTED, 0);
}

static void word_counted(gex_Token_t token) {
  (void)token;
  gasnett_atomic_decrement(&unanswered, 0);
}

static void send_words(gex_TM_t team, char *line) {
  for (char *letter = line; *letter; letter++) *letter = isalpha((unsigned char)*letter) ? tolower(*letter) : ' ';
  for (char *word = strtok(line, " "); word; word = strtok(NULL, " ")) {
    size_t length = strnlen(word, LONGEST_WORD), hash = 0;
    for (size_t i = 0; i < length; i++) hash = hash * 31 + word[i];
    gasnett_atomic_increment(&unanswered, 0);
    gex_AM_RequestMedium0(team, hash % gex_TM_QuerySize(team), COUNT_WORD, word, length, GEX_EVENT_NOW, 0);
  }
}

static void keep_if_best(const void *node, VISIT visit, int depth) {
  (void)depth;
  if (visit != postorder && visit != leaf) return;
  best[BEST] = **(Tally *const *)node;
  qsort(best, BEST + 1, sizeof *best, by_count);
}

int main(int argc, char **argv) {
  gex_Client_t client;
  gex_EP_t endpoint;
  gex_TM_t team;
  gex_Segment_t segment;
  gex_AM_Entry_t handlers[] = {
      {COUNT_WORD, (gex_AM_Fn_t)count_word, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, "count_word"},
      {WORD_COUNTED, (gex_AM_Fn_t)word_counted, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 0, NULL, "word_counted"},
  };
  if (gex_Client_Init(&client, &endpoint, &team, "WORD_COUNT", &argc, &argv, 0) != GASNET_OK) return 1;
  gex_Rank_t rank = gex_TM_QueryRank(team), ranks = gex_TM_QuerySize(team);
  size_t pages = ranks * BEST * sizeof(Tally) / GASNET_PAGESIZE + 1;
  if (gex_EP_RegisterHandlers(endpoint, handlers, 2) != GASNET_OK) gasnet_exit(1);
  if (gex_Segment_Attach(&segment, team, pages * GASNET_PAGESIZE) != GASNET_OK) gasnet_exit(1);

  FILE *text = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!text) {
    fprintf(stderr, "usage: word_count FILE, where rank %u can read FILE\n", (unsigned)rank);
    gasnet_exit(2);
  }
  char *line = NULL;
  for (size_t number = 0, room = 0; getline(&line, &room, text) >= 0; number++)
    if (number % ranks == rank) send_words(team, line);
  if (ferror(text)) {
    perror(argv[1]);
    gasnet_exit(1);
  }
  GASNET_BLOCKUNTIL(gasnett_atomic_read(&unanswered, 0) == 0);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));

  void *gathered;
  twalk(tallies, keep_if_best);
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, 0, &gathered, NULL, NULL, 0));
  gex_RMA_PutBlocking(team, 0, (Tally *)gathered + rank * BEST, best, BEST * sizeof *best, 0);
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));

  if (rank == 0) {
    Tally *all = gathered;
    qsort(all, ranks * BEST, sizeof *all, by_count);
    printf("The commonest words, counted by %u ranks:\n", (unsigned)ranks);
    for (int i = 0; i < BEST && all[i].count; i++) printf("%6ld %s\n", all[i].count, all[i].word);
    fflush(stdout);
  }
  gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
  gasnet_exit(0);
}
