// A test double for libfabric, whose ranks are threads of one process. It demands the modes of a provider that cannot
// run without its hardware, takes every liberty that they allow, and aborts when its caller breaks a rule.
//
// FI_PROVIDER names the provider to imitate. DOUBLE_FAULT is foreign, runt, error, silence, or service for a cxi
// without one. DOUBLE_DEVICES has a letter for each device: u if its link is up, or d. DOUBLE_ENDPOINTS is the most that
// can be opened. At exit the double prints what it was asked to do.
#pragma once

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEMAND(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "strict double: %s demands %s\n", __func__, #condition), abort()))

enum { MOST_REGIONS = 1024, MOST_ENDPOINTS = 16, MOST_DEVICES = 8, CACHED_WORDS = 8 };

struct profile {
  const char *name, *fabric;
  uint64_t mode;
  int mr_mode;
  size_t key_size, inject_size, max_msg_size, depth;
  enum fi_av_type av_type;
  int refusal_percent;
};

struct region {
  struct fid_mr fid;
  struct domain *domain;
  uintptr_t start;
  size_t len;
  uint64_t access, key;
  bool live, bound, enabled;
};

struct operation;

// A domain holds its one endpoint, queue and address table.
struct domain {
  struct fid_domain fid;
  struct fid_ep endpoint;
  struct fid_cq queue;
  struct fid_av table;
  struct region regions[MOST_REGIONS];
  struct operation *receives, *inbound, *completed;
  // The results of atomics that the adapter has, and memory has not seen.
  struct cached_word {
    uint64_t *word, value;
  } cache[CACHED_WORDS];
  // The domain that each inserted address names.
  char *peers;
  size_t peer_count, queue_size, completions, in_flight, min_multi_receive;
  // Single receives that are posted, multi-receives, and messages that are on their way here.
  size_t singles, multis, messages;
  uint64_t caps, op_flags;
  atomic_bool entered;
  bool enabled;
};

// `copied` counts the addresses that insertions have moved, and `expected` is the largest table that was asked for.
struct totals {
  atomic_size_t receives, inserted, copied, expected;
};

extern struct totals totals;
extern const struct profile *profile;
extern struct domain domains[MOST_ENDPOINTS];
extern struct fi_ops_msg message_calls;
extern struct fi_ops_rma rma_calls;
extern struct fi_ops_atomic atomic_calls;
extern struct fi_ops_cq queue_calls;

// Brackets each call on a domain. FI_THREAD_DOMAIN allows one at a time.
struct domain *enter(struct domain *domain);
ssize_t leave(struct domain *domain, ssize_t result);

struct domain *domain_at(const struct domain *from, fi_addr_t address);
bool has_fault(const char *name);
bool imitates(const char *name);
// Before libfabric 2.2, cxi maps all memory for writing.
bool can_map(const void *start, size_t len);
