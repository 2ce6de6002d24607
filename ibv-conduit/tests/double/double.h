/* A test double of libibverbs.so.1, for what soft-RoCE cannot show. It joins the threads of one process and moves real
 * data. It aborts on any use that the manual forbids, and fails work as an adapter would. It proves nothing about
 * hardware. DOUBLE_PORTS describes its ports: see devices.c. */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "the verbs double requires %s\n", #condition), abort()))
#define NEW(type) ((type *)calloc(1, sizeof(type)))

enum { MOST_KEYS = 4, MOST_OBJECTS = 1 << 16, FIRST_NUMBER = 0x20000 };
enum paging { NO_PAGING, EXPLICIT, IMPLICIT, CORRUPTING };

struct port {
    struct adapter *adapter;
    long state, ethernet, lid, mtu, fabric, fails_after;
    uint16_t keys[MOST_KEYS];
};

/* A write that the adapter has acknowledged, and memory has not seen. */
struct held_write {
    struct held_write *next;
    char *target;
    size_t len;
    char data[];
};

struct adapter {
    struct ibv_device device;
    struct port ports[2];
    long port_count, inline_bytes, reads, depth, atomics, paging, pinnable, holds_writes, loses_every, locked, iwarp;
    long ignores_inline, swaps_results, fixed_queues, pins_until_sends, datagrams;
    long max_qp, taken_pairs, pair_count, creation_ms, has_srq, max_mr_size, needs_relaxed, masks_source, raises;
    long loses_acks, repeats_datagrams, counts_implicit, implicit_count, stops_ms, stopped_until, fails_stopped;
    long resolves_every, lookups;
    struct held_write *held, **held_end;
};

struct context {
    struct verbs_context table;
    /* The writing end of `async_fd`. */
    int bell;
};

struct region {
    struct ibv_mr mr;
    unsigned rights;
};

struct completion_queue {
    struct ibv_cq cq;
    struct completion {
        struct ibv_wc wc;
        struct pair *sender;
        unsigned sequence;
    } *ring;
    unsigned first, count, users, unacknowledged;
    bool armed;
};

struct channel {
    struct ibv_comp_channel channel;
    int bell;
};

struct receives {
    struct ibv_srq srq;
    struct receive {
        uint64_t id;
        struct ibv_sge span;
    } *ring;
    unsigned capacity, first, count, users;
};

struct address {
    struct ibv_ah ah;
    struct ibv_ah_attr path;
    unsigned users;
};

struct pair {
    struct ibv_qp qp;
    struct ibv_qp_cap cap;
    struct ibv_qp_attr settings;
    struct port *port;
    struct work {
        struct ibv_send_wr request;
        struct ibv_sge span;
        char *copy;
        /* The rounds until a send that has arrived is repeated, because its acknowledgement was lost. */
        unsigned retry;
    } *ring;
    /* The shared receive queue, or else its own. */
    struct receives *receives;
    /* A slot is free only once a completion at or after it has been polled. */
    unsigned posted, executed, freed;
    struct pair *next_active;
    bool active;
    bool has_read;
};

/* One lock guards everything. Regions are indexed by key, and pairs by their number less the first. */
extern pthread_mutex_t lock;
extern struct region *regions[MOST_OBJECTS];
extern struct pair *pairs[MOST_OBJECTS];

static inline void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCKED pthread_mutex_t *held_ __attribute__((cleanup(unlock))) = (pthread_mutex_lock(&lock), &lock)

static inline struct adapter *adapter_of(struct ibv_context *context) { return (struct adapter *)context->device; }

static inline struct context *context_of(struct ibv_context *context) { return (void *)verbs_get_ctx(context); }

struct port *port_of(struct ibv_context *context, unsigned number);
bool path_is_valid(struct ibv_context *context, const struct ibv_ah_attr *path);
bool path_resolves(struct ibv_context *context, const struct ibv_ah_attr *path);
bool path_leads(const struct port *from, const struct ibv_ah_attr *path, const struct port *to);
bool is_accessible(uint64_t address, size_t len, bool for_writing);
void complete(struct ibv_cq *cq, struct completion completion);
void activate(struct pair *pair);
void deactivate(struct pair *pair);
void land_writes(struct adapter *adapter);

int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
