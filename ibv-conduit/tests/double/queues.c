/* The double's queues, and the states of queue pairs. */
#define _GNU_SOURCE
#include "double.h"

#include <fcntl.h>
#include <unistd.h>

struct pair *pairs[MOST_OBJECTS];

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return NULL;
    struct channel *channel = NEW(struct channel);
    *channel = (struct channel){{context, ends[0], 0}, ends[1]};
    return &channel->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
    REQUIRE(!channel->refcnt);
    close(channel->fd);
    close(((struct channel *)channel)->bell);
    return free(channel), 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int capacity, void *own, struct ibv_comp_channel *channel,
                             int vector) {
    LOCKED;
    REQUIRE(capacity > 0 && capacity <= 65535 && channel->context == context && !vector);
    struct completion_queue *queue = NEW(struct completion_queue);
    queue->cq = (struct ibv_cq){context, channel, own, .cqe = capacity};
    queue->ring = calloc(capacity, sizeof *queue->ring);
    channel->refcnt++;
    return &queue->cq;
}

int ibv_resize_cq(struct ibv_cq *cq, int capacity) {
    LOCKED;
    struct completion_queue *queue = (void *)cq;
    REQUIRE(capacity > 0 && (unsigned)capacity >= queue->count && capacity <= 65535);
    if (adapter_of(cq->context)->fixed_queues) return EOPNOTSUPP;
    struct completion *ring = calloc(capacity, sizeof *ring);
    for (unsigned i = 0; i < queue->count; i++) ring[i] = queue->ring[(queue->first + i) % cq->cqe];
    free(queue->ring);
    queue->ring = ring, queue->first = 0, cq->cqe = capacity;
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq) {
    LOCKED;
    struct completion_queue *queue = (void *)cq;
    REQUIRE(!queue->users && !queue->unacknowledged);
    cq->channel->refcnt--;
    return free(queue->ring), free(queue), 0;
}

void complete(struct ibv_cq *cq, struct completion completion) {
    struct completion_queue *queue = (void *)cq;
    REQUIRE(queue->count < (unsigned)cq->cqe);
    queue->ring[(queue->first + queue->count++) % cq->cqe] = completion;
    if (queue->armed) REQUIRE(write(((struct channel *)cq->channel)->bell, &cq, sizeof cq) == sizeof cq);
    queue->armed = false;
}

int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
    LOCKED;
    struct completion_queue *queue = (void *)cq;
    int taken = 0;
    for (; taken < most && queue->count; queue->count--, queue->first = (queue->first + 1) % cq->cqe) {
        const struct completion *completion = &queue->ring[queue->first];
        if (completion->sender) completion->sender->freed = completion->sequence;
        wc[taken++] = completion->wc;
    }
    return taken;
}

int req_notify_cq(struct ibv_cq *cq, int solicited_only) {
    LOCKED;
    REQUIRE(!solicited_only);
    ((struct completion_queue *)cq)->armed = true;
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **own) {
    if (read(channel->fd, cq, sizeof *cq) != sizeof *cq) return -1;
    LOCKED;
    ((struct completion_queue *)*cq)->unacknowledged++;
    *own = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {
    LOCKED;
    ((struct completion_queue *)cq)->unacknowledged -= count;
}

static struct receives *new_receives(struct ibv_pd *domain, unsigned capacity) {
    struct receives *queue = NEW(struct receives);
    *queue = (struct receives){{domain->context, .pd = domain}, calloc(capacity, sizeof *queue->ring), capacity};
    return queue;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted) {
    if (!adapter_of(domain->context)->has_srq) return errno = EOPNOTSUPP, NULL;
    REQUIRE(wanted->attr.max_wr > 0 && wanted->attr.max_wr <= 4096 && wanted->attr.max_sge == 1);
    return &new_receives(domain, wanted->attr.max_wr)->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq) {
    struct receives *queue = (void *)srq;
    REQUIRE(!queue->users);
    return free(queue->ring), free(queue), 0;
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
    LOCKED;
    struct receives *queue = (void *)srq;
    for (; request; request = request->next) {
        REQUIRE(bad && queue->count < queue->capacity && request->num_sge == 1);
        queue->ring[(queue->first + queue->count++) % queue->capacity] = (struct receive){request->wr_id, *request->sg_list};
    }
    return 0;
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
    REQUIRE(!qp->srq && qp->state != IBV_QPS_RESET);
    return post_srq_recv(&((struct pair *)qp)->receives->srq, request, bad);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *path) {
    LOCKED;
    REQUIRE(path_is_valid(domain->context, path));
    if (!path_resolves(domain->context, path)) return errno = ETIMEDOUT, NULL;
    struct address *address = NEW(struct address);
    *address = (struct address){{domain->context, domain, 0}, *path, 0};
    return &address->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah) {
    LOCKED;
    REQUIRE(!((struct address *)ah)->users);
    return free(ah), 0;
}

static void count_users(struct ibv_qp *qp, int change) {
    ((struct completion_queue *)qp->send_cq)->users += change;
    ((struct completion_queue *)qp->recv_cq)->users += change;
    ((struct pair *)qp)->receives->users += change;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
    struct ibv_context *context = domain->context;
    struct adapter *adapter = adapter_of(context);
    const struct ibv_qp_cap *cap = &wanted->cap;
    if (adapter->creation_ms) usleep(1000 * adapter->creation_ms);
    LOCKED;
    REQUIRE(wanted->send_cq->context == context && wanted->recv_cq->context == context && !wanted->sq_sig_all);
    REQUIRE(wanted->srq ? wanted->srq->pd == domain : cap->max_recv_wr && cap->max_recv_sge);
    if (cap->max_inline_data > adapter->inline_bytes || cap->max_send_wr > adapter->depth || cap->max_recv_wr > adapter->depth)
        return errno = EINVAL, NULL;
    /* `taken_pairs` belong to other programs. */
    if (adapter->pair_count + adapter->taken_pairs >= adapter->max_qp) return errno = ENOMEM, NULL;
    adapter->pair_count++;
    /* A number is used again at once. */
    unsigned index = 0;
    while (pairs[index]) REQUIRE(++index < MOST_OBJECTS);
    struct pair *pair = pairs[index] = NEW(struct pair);
    pair->qp = (struct ibv_qp){context, .pd = domain, wanted->send_cq, wanted->recv_cq, wanted->srq,
                               .qp_num = FIRST_NUMBER + index, IBV_QPS_RESET, wanted->qp_type};
    /* As on hfi1 and qib: any request succeeds, and only the answer says that nothing travels inline. */
    if (adapter->ignores_inline) wanted->cap.max_inline_data = 0;
    pair->cap = *cap;
    pair->ring = calloc(cap->max_send_wr, sizeof *pair->ring);
    pair->receives = wanted->srq ? (void *)wanted->srq : new_receives(domain, cap->max_recv_wr);
    count_users(&pair->qp, 1);
    return &pair->qp;
}

/* As on mlx5, a pair takes with it the completions that nobody has polled for. */
static void purge(struct ibv_cq *cq, uint32_t number) {
    struct completion_queue *queue = (void *)cq;
    unsigned kept = 0;
    for (unsigned i = 0; i < queue->count; i++) {
        const struct completion completion = queue->ring[(queue->first + i) % cq->cqe];
        if (completion.wc.qp_num != number) queue->ring[(queue->first + kept++) % cq->cqe] = completion;
    }
    queue->count = kept;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    LOCKED;
    struct pair *pair = (void *)qp;
    deactivate(pair);
    count_users(qp, -1);
    purge(qp->send_cq, qp->qp_num);
    purge(qp->recv_cq, qp->qp_num);
    if (!qp->srq) ibv_destroy_srq(&pair->receives->srq);
    adapter_of(qp->context)->pair_count--;
    pairs[qp->qp_num - FIRST_NUMBER] = NULL;
    return free(pair->ring), free(pair), 0;
}

/* The table of ibv_modify_qp(3). */
static int required_mask(bool reliable, enum ibv_qp_state state) {
    if (state == IBV_QPS_INIT) return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    if (!reliable) return state == IBV_QPS_RTR ? 0 : IBV_QP_SQ_PSN;
    if (state == IBV_QPS_RTR)
        return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
               IBV_QP_MIN_RNR_TIMER;
    return IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *new, int mask) {
    LOCKED;
    struct pair *pair = (void *)qp;
    struct ibv_qp_attr *kept = &pair->settings;
    const struct adapter *adapter = adapter_of(qp->context);
    REQUIRE(new->qp_state == qp->state + 1 && new->qp_state <= IBV_QPS_RTS);
    REQUIRE(mask == (IBV_QP_STATE | required_mask(qp->qp_type == IBV_QPT_RC, new->qp_state)));
    if (mask & IBV_QP_PORT) {
        pair->port = port_of(qp->context, new->port_num);
        REQUIRE(new->pkey_index < MOST_KEYS && pair->port->keys[new->pkey_index] && !(new->qkey >> 31));
        REQUIRE(adapter->atomics || !(new->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC));
        *kept = *new;
    }
    if (mask & IBV_QP_AV) {
        REQUIRE(new->ah_attr.port_num == kept->port_num && path_is_valid(qp->context, &new->ah_attr));
        REQUIRE(128 << new->path_mtu <= pair->port->mtu && new->max_dest_rd_atomic <= adapter->reads);
        if (!path_resolves(qp->context, &new->ah_attr)) return ETIMEDOUT;
        kept->ah_attr = new->ah_attr, kept->path_mtu = new->path_mtu, kept->dest_qp_num = new->dest_qp_num;
        kept->rq_psn = new->rq_psn, kept->max_dest_rd_atomic = new->max_dest_rd_atomic;
    }
    if (mask & IBV_QP_RNR_RETRY) {
        REQUIRE(new->max_rd_atomic >= 1 && new->max_rd_atomic <= adapter->reads && !(new->sq_psn >> 24));
        kept->sq_psn = new->sq_psn, kept->max_rd_atomic = new->max_rd_atomic, kept->rnr_retry = new->rnr_retry;
    }
    qp->state = new->qp_state;
    return 0;
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
    LOCKED;
    struct pair *pair = (void *)qp;
    REQUIRE(bad && (qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR));
    for (; request; request = request->next) {
        REQUIRE(pair->posted - pair->freed < pair->cap.max_send_wr);
        REQUIRE(request->num_sge == 0 || (request->num_sge == 1 && request->sg_list->length));
        struct work *work = &pair->ring[pair->posted++ % pair->cap.max_send_wr];
        *work = (struct work){*request, request->num_sge ? *request->sg_list : (struct ibv_sge){0}, NULL};
        if (request->send_flags & IBV_SEND_INLINE && !adapter_of(qp->context)->ignores_inline) {
            REQUIRE(request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_RDMA_WRITE);
            REQUIRE(work->span.length <= pair->cap.max_inline_data);
            work->copy = memcpy(malloc(work->span.length + 1), (void *)work->span.addr, work->span.length);
        }
        struct adapter *adapter = adapter_of(qp->context);
        bool is_message = request->opcode == IBV_WR_SEND && qp->qp_type == IBV_QPT_RC;
        if (is_message && adapter->pins_until_sends && !--adapter->pins_until_sends) adapter->pinnable = 0;
        if (qp->qp_type == IBV_QPT_UD) ((struct address *)request->wr.ud.ah)->users++;
    }
    activate(pair);
    return 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR: return "no acknowledgement";
    case IBV_WC_LOC_PROT_ERR: return "bad local key";
    case IBV_WC_REM_ACCESS_ERR: return "bad remote key";
    default: return "another failure";
    }
}
