// Operations. They run in no order, and only while their target reads its queue.
#include "double.h"

enum kind { RECEIVE, SEND, INJECT, WRITE, READ, ADD, SWAP };

struct operation {
  struct operation *next;
  enum kind kind;
  struct domain *from;
  void *context;
  // The caller's own list under FI_ASYNC_IOV, else `local_copy`.
  const struct iovec *local;
  struct iovec local_copy;
  void *descriptor;
  uint64_t address, key;
  const uint64_t *operand, *expected;
  uint64_t flags;
  // Of a completed receive. A multi-receive that is still posted has used this much of its buffer.
  size_t received;
  void *received_at;
  bool failed;
};

// The start-up exchange takes no more than this many messages, and is spared all faults but silence.
enum { SPARED_MESSAGES = 6, SCRIBBLE = 0xC7 };

// What cxi's adapter can hold, for a rank, of messages that match no receive.
enum { LIST_ENTRIES = 128 };

static void *first(void **descriptors) { return descriptors ? *descriptors : NULL; }

static size_t context_size(void) {
  return profile->mode & FI_CONTEXT2 ? sizeof(struct fi_context2) : profile->mode & FI_CONTEXT ? sizeof(struct fi_context) : 0;
}

static void check_range(const struct region *region, uintptr_t start, size_t len, uint64_t access) {
  DEMAND(region->live && region->enabled && (region->access & access) == access);
  DEMAND(start >= region->start && start - region->start + len <= region->len);
}

static void check_local(struct domain *domain, const void *start, size_t len, struct region *region, uint64_t access) {
  if (!(profile->mr_mode & FI_MR_LOCAL) && !region) return;
  DEMAND(region && region->domain == domain);
  check_range(region, (uintptr_t)start, len, access);
}

static void check_buffer(const struct operation *operation) {
  static const uint64_t access[] = {FI_RECV, FI_SEND, 0, FI_WRITE, FI_READ, FI_READ, FI_READ};
  if (operation->kind == INJECT) return;
  const struct iovec *local = operation->local;
  check_local(operation->from, local->iov_base, local->iov_len, operation->descriptor, access[operation->kind]);
}

static void *find_remote(struct domain *target, const struct operation *operation, uint64_t access) {
  struct region *region = target->regions;
  while (!region->live || region->key != operation->key) DEMAND(++region < target->regions + MOST_REGIONS);
  uintptr_t start = operation->address + (profile->mr_mode & FI_MR_VIRT_ADDR ? 0 : region->start);
  check_range(region, start, operation->local->iov_len, access);
  return (void *)start;
}

static void push(struct operation **list, struct operation *operation) {
  operation->next = *list;
  *list = operation;
}

static struct operation *pop(struct operation **list) {
  struct operation *first = *list;
  *list = first->next;
  return first;
}

// cxi's adapter takes a message whether or not its rank polls.
static void check_arrival(struct domain *target) {
  const char *mode = getenv("FI_CXI_RX_MATCH_MODE") ?: "hardware";
  target->messages++;
  if (!imitates("cxi")) return;
  DEMAND(target->messages + target->completions <= target->queue_size);
  DEMAND(strcmp(mode, "hardware") || target->multis || target->messages <= target->singles + LIST_ENTRIES);
}

static ssize_t start(struct fid_ep *endpoint, fi_addr_t peer, struct operation wanted) {
  struct domain *domain = enter(container_of(endpoint, struct domain, endpoint));
  DEMAND(domain->enabled);
  bool full = wanted.kind != RECEIVE && domain->in_flight == profile->depth;
  if (full || random() % 100 < profile->refusal_percent) return leave(domain, -FI_EAGAIN);

  struct operation *operation = malloc(sizeof *operation);
  *operation = wanted;
  operation->from = domain;
  if (wanted.local) operation->local_copy = *wanted.local;
  if (!wanted.local || !(profile->mode & FI_ASYNC_IOV)) operation->local = &operation->local_copy;
  struct iovec *local = &operation->local_copy;
  DEMAND(local->iov_len <= (wanted.kind == INJECT ? profile->inject_size : profile->max_msg_size));
  check_buffer(operation);
  if (wanted.kind == INJECT) local->iov_base = memcpy(malloc(local->iov_len), local->iov_base, local->iov_len);
  else memset(wanted.context, SCRIBBLE, context_size());

  if (wanted.kind == RECEIVE) {
    totals.receives++;
    ++*(wanted.flags & FI_MULTI_RECV ? &domain->multis : &domain->singles);
    push(&domain->receives, operation);
  } else {
    struct domain *target = domain_at(domain, peer);
    if (wanted.kind <= INJECT) check_arrival(target);
    domain->in_flight++;
    push(&target->inbound, operation);
  }
  return leave(domain, 0);
}

// The entries of a multi-receive buffer stay in order, since the last one gives it back.
static void complete(struct operation *operation) {
  struct operation **link = &operation->from->completed;
  DEMAND(++operation->from->completions <= operation->from->queue_size);
  while (*link && operation->kind == RECEIVE && operation->from->caps & FI_MULTI_RECV) link = &(*link)->next;
  push(link, operation);
}

static void complete_receive(const struct operation *receive, uint64_t flags, void *at, size_t len, bool failed) {
  struct operation *entry = malloc(sizeof *entry);
  *entry = (struct operation){.kind = RECEIVE, .from = receive->from, .context = receive->context, .flags = flags,
                              .received = len, .received_at = at, .failed = failed};
  complete(entry);
}

// Messages lie end to end in a multi-receive buffer. It is given back with the last, or in an entry of its own.
static void deliver(struct domain *domain, const void *message, size_t len, bool failed) {
  struct operation *receive = domain->receives;
  const bool is_multi = receive->flags & FI_MULTI_RECV;
  char *into = (char *)receive->local->iov_base + receive->received;
  receive->received += len;
  DEMAND(receive->received <= receive->local->iov_len);
  check_buffer(receive);
  memcpy(into, message, len);
  const bool is_full = is_multi && receive->local->iov_len - receive->received < domain->min_multi_receive;
  const bool says_so = is_full && random() % 2;
  complete_receive(receive, FI_MSG | FI_RECV | (says_so ? FI_MULTI_RECV : 0), is_multi ? into : NULL, len, failed);
  if (is_full && !says_so) complete_receive(receive, FI_MULTI_RECV, NULL, 0, false);
  if (is_multi && !is_full) return;
  --*(is_multi ? &domain->multis : &domain->singles);
  free(pop(&domain->receives));
}

// Delivers a packet that no rank sent, once start-up is over and the rank has a segment.
static void deliver_stray(struct domain *domain, size_t len) {
  static const char zeros[64];
  const struct region *region = domain->regions, *end = region + MOST_REGIONS;
  while (region < end && !(region->live && region->access & FI_REMOTE_WRITE)) region++;
  if (region < end && domain->receives) deliver(domain, zeros, len, false);
}

static void flush(struct cached_word *line) {
  if (line->word) *line->word = line->value;
  line->word = NULL;
}

// cxi applies an atomic in the adapter's cache, and flushes that before the completion only if asked to.
static void apply_atomic(struct domain *target, const struct operation *operation) {
  uint64_t *word = find_remote(target, operation, FI_REMOTE_READ | FI_REMOTE_WRITE);
  struct cached_word *line = &target->cache[(uintptr_t)word / 8 % CACHED_WORDS];
  if (line->word != word) {
    flush(line);
    *line = (struct cached_word){word, *word};
  }
  *(uint64_t *)operation->local->iov_base = line->value;
  if (operation->kind == ADD) line->value += *operation->operand;
  else if (line->value == *operation->expected) line->value = *operation->operand;
  if (!imitates("cxi") || operation->flags & FI_DELIVERY_COMPLETE) flush(line);
}

static void run(struct domain *target, struct operation *operation) {
  const struct iovec *local = operation->local;
  check_buffer(operation);
  if (operation->kind == SEND || operation->kind == INJECT) {
    static int delivered;
    target->messages--;
    deliver(target, local->iov_base, local->iov_len, ++delivered > SPARED_MESSAGES && has_fault("error"));
  } else if (operation->kind == WRITE) {
    memmove(find_remote(target, operation, FI_REMOTE_WRITE), local->iov_base, local->iov_len);
  } else if (operation->kind == READ) {
    memmove(local->iov_base, find_remote(target, operation, FI_REMOTE_READ), local->iov_len);
  } else {
    apply_atomic(target, operation);
  }
  operation->from->in_flight--;
  if (operation->kind == INJECT) {
    free(local->iov_base);
    free(operation);
  } else {
    complete(operation);
  }
}

static ssize_t queue_read(struct fid_cq *queue, void *room, size_t most) {
  struct domain *domain = enter(container_of(queue, struct domain, queue));
  for (struct operation **link = &domain->inbound; *link && !has_fault("silence");) {
    bool unmatched = (*link)->kind <= INJECT && !domain->receives;
    if (unmatched || random() % 3 == 0) link = &(*link)->next;
    else run(domain, pop(link));
  }
  if (has_fault("foreign")) deliver_stray(domain, 64);
  if (has_fault("runt")) deliver_stray(domain, 4);
  size_t count = 0;
  for (; count < most && domain->completed && !domain->completed->failed; count++) {
    struct operation *operation = pop(&domain->completed);
    for (size_t i = 0; i < context_size(); i++) DEMAND(((unsigned char *)operation->context)[i] == SCRIBBLE);
    ((struct fi_cq_data_entry *)room)[count] = (struct fi_cq_data_entry){
        operation->context, operation->kind == RECEIVE ? operation->flags : 0, operation->received, operation->received_at, 0};
    domain->completions--;
    free(operation);
  }
  return leave(domain, count ? (ssize_t)count : domain->completed ? -FI_EAVAIL : -FI_EAGAIN);
}

static ssize_t queue_read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t) {
  struct domain *domain = enter(container_of(queue, struct domain, queue));
  DEMAND(domain->completed && !entry->err_data_size);
  *entry = (struct fi_cq_err_entry){.op_context = domain->completed->context, .err = FI_EREMOTEIO, .prov_errno = 77};
  return leave(domain, 1);
}

static const char *queue_explain(struct fid_cq *, int, const void *, char *, size_t) { return "the cable is cut"; }

static ssize_t receive(struct fid_ep *endpoint, void *into, size_t len, void *descriptor, fi_addr_t from, void *context) {
  DEMAND(from == FI_ADDR_UNSPEC);
  return start(endpoint, 0, (struct operation){.kind = RECEIVE, .context = context, .local_copy = {into, len}, .descriptor = descriptor});
}

static ssize_t receive_many(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags) {
  DEMAND(container_of(endpoint, struct domain, endpoint)->caps & FI_MULTI_RECV);
  DEMAND(message->iov_count == 1 && message->addr == FI_ADDR_UNSPEC && flags == (FI_COMPLETION | FI_MULTI_RECV));
  return start(endpoint, 0,
               (struct operation){.kind = RECEIVE, .context = message->context, .local = message->msg_iov,
                                  .descriptor = first(message->desc), .flags = flags});
}

static ssize_t send_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags) {
  DEMAND(message->iov_count == 1 && flags & FI_COMPLETION);
  // opx, when built for GPUs, takes the list of descriptors itself for a region.
  DEMAND(!imitates("opx") || !message->desc);
  return start(endpoint, message->addr,
               (struct operation){.kind = SEND, .context = message->context, .local = message->msg_iov, .descriptor = first(message->desc)});
}

static ssize_t inject(struct fid_ep *endpoint, const void *from, size_t len, fi_addr_t peer) {
  return start(endpoint, peer, (struct operation){.kind = INJECT, .local_copy = {(void *)from, len}});
}

static ssize_t write_message(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags) {
  DEMAND(flags & FI_DELIVERY_COMPLETE && flags & FI_COMPLETION);
  DEMAND(message->iov_count == 1 && message->rma_iov_count == 1 && message->rma_iov->len == message->msg_iov->iov_len);
  if (!first(message->desc) && !can_map(message->msg_iov->iov_base, message->msg_iov->iov_len)) return -FI_EFAULT;
  return start(endpoint, message->addr,
               (struct operation){.kind = WRITE, .context = message->context, .local = message->msg_iov,
                                  .descriptor = first(message->desc), .address = message->rma_iov->addr, .key = message->rma_iov->key});
}

static ssize_t read_memory(struct fid_ep *endpoint, void *into, size_t len, void *descriptor, fi_addr_t peer,
                           uint64_t address, uint64_t key, void *context) {
  // opx reports a call that takes no flags only if the endpoint's own flags ask for it.
  DEMAND(container_of(endpoint, struct domain, endpoint)->op_flags & FI_COMPLETION);
  return start(endpoint, peer,
               (struct operation){.kind = READ, .context = context, .local_copy = {into, len}, .descriptor = descriptor,
                                  .address = address, .key = key});
}

static ssize_t compare_atomic(struct fid_ep *endpoint, const struct fi_msg_atomic *message, const struct fi_ioc *expected,
                              void **expected_descriptors, size_t expected_count, struct fi_ioc *result,
                              void **result_descriptors, size_t result_count, uint64_t flags) {
  struct domain *domain = container_of(endpoint, struct domain, endpoint);
  const struct fi_ioc *operand = message->msg_iov;
  DEMAND(domain->caps & FI_ATOMIC && flags & FI_COMPLETION);
  DEMAND(message->datatype == FI_UINT64 && message->op == (expected ? FI_CSWAP : FI_SUM));
  DEMAND(message->iov_count == 1 && message->rma_iov_count == 1 && result_count == 1);
  DEMAND(operand->count == 1 && message->rma_iov->count == 1 && result->count == 1);
  DEMAND(!expected || (expected_count == 1 && expected->count == 1));
  check_local(domain, operand->addr, 8, first(message->desc), FI_WRITE);
  if (expected) check_local(domain, expected->addr, 8, first(expected_descriptors), FI_WRITE);
  return start(endpoint, message->addr,
               (struct operation){.kind = expected ? SWAP : ADD, .context = message->context, .flags = flags,
                                  .local_copy = {result->addr, 8}, .descriptor = first(result_descriptors),
                                  .address = message->rma_iov->addr, .key = message->rma_iov->key,
                                  .operand = operand->addr, .expected = expected ? expected->addr : NULL});
}

static ssize_t fetch_atomic(struct fid_ep *endpoint, const struct fi_msg_atomic *message, struct fi_ioc *result,
                            void **result_descriptors, size_t result_count, uint64_t flags) {
  return compare_atomic(endpoint, message, NULL, NULL, 0, result, result_descriptors, result_count, flags);
}

static int valid(struct fid_ep *, enum fi_datatype, enum fi_op, size_t *count) {
  *count = 1;
  return 0;
}

struct fi_ops_msg message_calls = {.recv = receive, .recvmsg = receive_many, .sendmsg = send_message, .inject = inject};
struct fi_ops_rma rma_calls = {.read = read_memory, .writemsg = write_message};
struct fi_ops_atomic atomic_calls = {
    .readwritemsg = fetch_atomic, .compwritemsg = compare_atomic, .readwritevalid = valid, .compwritevalid = valid};
struct fi_ops_cq queue_calls = {.read = queue_read, .readerr = queue_read_error, .strerror = queue_explain};
