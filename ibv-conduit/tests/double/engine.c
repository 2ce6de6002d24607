/* The double's fabric: a thread that does the posted work, some time after the post and in no order between pairs. */
#include "double.h"

#include <time.h>
#include <unistd.h>

enum { NOT_READY = -1, ROUTING_HEADER = 40, FULL_MEMBER = 0x8000 };

static struct pair *active;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;

/* Null unless the key grants the right. As on mlx5, an on-demand region that is writable needs writable pages. */
static char *reach(const struct pair *pair, uint32_t key, uint64_t address, size_t len, unsigned right) {
    const struct region *region = regions[key % MOST_OBJECTS];
    if (!region || region->mr.lkey != key || region->mr.pd != pair->qp.pd || (region->rights & right) != right) return NULL;
    uint64_t start = (uintptr_t)region->mr.addr;
    if (address < start || len > region->mr.length || address - start > region->mr.length - len) return NULL;
    if (!(region->rights & IBV_ACCESS_ON_DEMAND)) return (char *)address;
    if (!is_accessible(address, len, region->rights & IBV_ACCESS_LOCAL_WRITE)) return NULL;
    return (char *)address - (pair->port->adapter->paging == CORRUPTING && address % getpagesize());
}

void land_writes(struct adapter *adapter) {
    for (struct held_write *write; (write = adapter->held); free(write)) {
        memcpy(write->target, write->data, write->len);
        adapter->held = write->next;
    }
    adapter->held_end = &adapter->held;
}

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Under relaxed ordering it lands late, and before the writes that came earlier. */
static void write_memory(struct adapter *adapter, bool relaxed, char *target, const char *data, size_t len) {
    struct held_write *write = malloc(sizeof *write + len), **link = relaxed ? &adapter->held : adapter->held_end;
    *write = (struct held_write){*link, target, len};
    memcpy(write->data, data, len);
    *link = write;
    /* After the first write, the adapter's ranks seem to be stopped for a while: they see no datagram. */
    if (!adapter->stopped_until) adapter->stopped_until = milliseconds() + adapter->stops_ms;
    if (!write->next) adapter->held_end = &write->next;
    if (!adapter->holds_writes && !relaxed) land_writes(adapter);
}

static struct pair *pair_of(uint32_t number) {
    REQUIRE(number - FIRST_NUMBER < MOST_OBJECTS);
    return pairs[number - FIRST_NUMBER];
}

static bool connects(const struct pair *from, const struct ibv_ah_attr *path, const struct pair *to) {
    if (!to || !to->port || to->qp.state == IBV_QPS_ERR || !path_leads(from->port, path, to->port)) return false;
    uint16_t mine = from->port->keys[from->settings.pkey_index], theirs = to->port->keys[to->settings.pkey_index];
    return !((mine ^ theirs) & ~FULL_MEMBER) && ((mine | theirs) & FULL_MEMBER);
}

static int deliver(uint32_t source, struct pair *to, const char *data, size_t len, size_t header) {
    struct receives *queue = to->receives;
    struct adapter *adapter = to->port->adapter;
    if (!header && adapter->raises >= 0) {
        /* The first message finds the receiver broken, and only an asynchronous event says so. */
        struct ibv_async_event event = {.element.port_num = 1, adapter->raises};
        REQUIRE(write(context_of(to->qp.context)->bell, &event, sizeof event) == sizeof event);
        adapter->raises = -1;
        if (event.event_type != IBV_EVENT_PORT_ERR) return IBV_WC_SUCCESS;
    }
    if (!queue->count) return NOT_READY;
    struct receive receive = queue->ring[queue->first];
    queue->first = (queue->first + 1) % queue->capacity;
    queue->count--;
    char *buffer = reach(to, receive.span.lkey, receive.span.addr, receive.span.length, IBV_ACCESS_LOCAL_WRITE);
    REQUIRE(buffer && header + len <= receive.span.length);
    land_writes(adapter);
    if (len) memcpy(buffer + header, data, len);
    /* The mask of bnxt_re's provider. */
    struct ibv_wc wc = {receive.id, .opcode = IBV_WC_RECV, .byte_len = header + len, .qp_num = to->qp.qp_num,
                        .src_qp = adapter->masks_source ? source & 0x18ffff : source};
    complete(to->qp.recv_cq, (struct completion){.wc = wc});
    return IBV_WC_SUCCESS;
}

struct datagram {
    uint32_t source, destination, qkey;
    size_t len;
    char data[256];
};

static void deliver_datagram(const struct datagram *datagram) {
    struct pair *to = pair_of(datagram->destination);
    if (!to || to->qp.qp_type != IBV_QPT_UD || to->settings.qkey != datagram->qkey) return;
    if (milliseconds() >= to->port->adapter->stopped_until)
        deliver(datagram->source, to, datagram->data, datagram->len, ROUTING_HEADER);
    else if (to->port->adapter->fails_stopped)
        to->port->state = IBV_PORT_DOWN;
}

static int send_datagram(struct pair *pair, const struct ibv_send_wr *request, const char *data, size_t len) {
    enum { REMEMBERED = 64 };
    static struct datagram earlier[REMEMBERED];
    const struct address *address = (void *)request->wr.ud.ah;
    struct adapter *adapter = pair->port->adapter;
    struct datagram datagram = {pair->qp.qp_num, request->wr.ud.remote_qpn, request->wr.ud.remote_qkey, len};
    REQUIRE(request->opcode == IBV_WR_SEND && len <= sizeof datagram.data);
    memcpy(datagram.data, data, len);
    if (!connects(pair, &address->path, pair_of(datagram.destination))) return IBV_WC_SUCCESS;
    adapter->datagrams++;
    if (!adapter->loses_every || adapter->datagrams % adapter->loses_every != 1) deliver_datagram(&datagram);
    if (adapter->repeats_datagrams) {
        struct datagram *late = &earlier[rand() % REMEMBERED];
        if (late->len && rand() % adapter->repeats_datagrams == 0) deliver_datagram(late);
        *late = datagram;
    }
    return IBV_WC_SUCCESS;
}

/* The receiver's pair must still be there when a send is repeated. */
static int send_message(struct pair *pair, struct pair *to, struct work *work, const char *data) {
    const long loses = pair->port->adapter->loses_acks;
    REQUIRE(pair->settings.rnr_retry == 7);
    if (work->retry) return --work->retry ? NOT_READY : IBV_WC_SUCCESS;
    int status = deliver(pair->qp.qp_num, to, data, work->span.length, 0);
    if (status == NOT_READY || !loses || rand() % loses) return status;
    work->retry = 1 + rand() % 40;
    return NOT_READY;
}

static int execute(struct pair *pair, struct work *work) {
    const struct ibv_send_wr *request = &work->request;
    const struct ibv_qp_attr *mine = &pair->settings;
    size_t len = work->span.length;
    if (pair->qp.state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
    if (pair->port->fails_after && !--pair->port->fails_after) pair->port->state = IBV_PORT_DOWN;

    bool fetches = request->opcode != IBV_WR_SEND && request->opcode != IBV_WR_RDMA_WRITE;
    char *local = work->copy ?: reach(pair, work->span.lkey, work->span.addr, len, fetches ? IBV_ACCESS_LOCAL_WRITE : 0);
    if (len && !local) return IBV_WC_LOC_PROT_ERR;
    if (pair->qp.qp_type == IBV_QPT_UD) return send_datagram(pair, request, local, len);

    struct pair *to = pair_of(mine->dest_qp_num);
    if (!connects(pair, &mine->ah_attr, to)) return IBV_WC_RETRY_EXC_ERR;
    const struct ibv_qp_attr *theirs = &to->settings;
    REQUIRE(to->qp.state >= IBV_QPS_RTR && theirs->dest_qp_num == pair->qp.qp_num && theirs->rq_psn == mine->sq_psn);
    REQUIRE(theirs->path_mtu == mine->path_mtu && theirs->max_dest_rd_atomic >= mine->max_rd_atomic);
    if (request->opcode == IBV_WR_SEND) return send_message(pair, to, work, local);

    bool atomic = fetches && request->opcode != IBV_WR_RDMA_READ;
    unsigned right = atomic ? IBV_ACCESS_REMOTE_ATOMIC : fetches ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    if (!(theirs->qp_access_flags & right)) return IBV_WC_REM_ACCESS_ERR;
    if (atomic && (len != 8 || request->wr.atomic.remote_addr % 8)) return IBV_WC_REM_INV_REQ_ERR;
    /* Soft-RoCE in Linux 6.12 cannot repeat a read whose answer was lost, once an empty write has followed it. */
    REQUIRE(len || !pair->has_read);
    pair->has_read |= request->opcode == IBV_WR_RDMA_READ;
    /* Empty work needs no key, and does not reach memory. */
    if (!len) return IBV_WC_SUCCESS;
    char *remote = atomic ? reach(to, ~request->wr.atomic.rkey, request->wr.atomic.remote_addr, len, right)
                          : reach(to, ~request->wr.rdma.rkey, request->wr.rdma.remote_addr, len, right);
    if (!remote) return IBV_WC_REM_ACCESS_ERR;
    if (!fetches) {
        bool relaxed = regions[~request->wr.rdma.rkey % MOST_OBJECTS]->rights & IBV_ACCESS_RELAXED_ORDERING;
        return write_memory(to->port->adapter, relaxed, remote, local, len), IBV_WC_SUCCESS;
    }

    land_writes(to->port->adapter);
    memmove(local, remote, len);
    if (atomic) {
        /* An adapter's atomics are atomic only against its own. It owns a word for as long as the region lives. */
        static struct owner { const char *word; const struct adapter *adapter; uint32_t key; } owners[MOST_OBJECTS];
        struct owner *owner = &owners[(uintptr_t)remote / 8 % MOST_OBJECTS];
        REQUIRE(owner->word != remote || owner->adapter == to->port->adapter || !regions[owner->key % MOST_OBJECTS]);
        *owner = (struct owner){remote, to->port->adapter, ~request->wr.atomic.rkey};
        if (pair->port->adapter->swaps_results) *(uint64_t *)local = __builtin_bswap64(*(uint64_t *)local);
        uint64_t *word = (uint64_t *)remote;
        if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) *word += request->wr.atomic.compare_add;
        else if (*word == request->wr.atomic.compare_add) *word = request->wr.atomic.swap;
    }
    return IBV_WC_SUCCESS;
}

static void release(const struct pair *pair, struct work *work) {
    free(work->copy);
    if (pair->qp.qp_type == IBV_QPT_UD) ((struct address *)work->request.wr.ud.ah)->users--;
}

/* Returns whether the pair's oldest work was done. */
static bool step(struct pair *pair) {
    struct work *work = &pair->ring[pair->executed % pair->cap.max_send_wr];
    int status = execute(pair, work);
    if (status == NOT_READY) return false;
    release(pair, work);
    pair->executed++;
    if (status) pair->qp.state = IBV_QPS_ERR;
    struct ibv_wc wc = {work->request.wr_id, status, .qp_num = pair->qp.qp_num};
    if (status || work->request.send_flags & IBV_SEND_SIGNALED)
        complete(pair->qp.send_cq, (struct completion){wc, pair, pair->executed});
    return true;
}

static void *run(void *unused) {
    for (;; usleep(20)) {
        LOCKED;
        while (!active) pthread_cond_wait(&posted, &lock);
        for (struct pair *pair = active, *next; pair; pair = next) {
            next = pair->next_active;
            for (int burst = 1 + rand() % 64; burst && pair->executed != pair->posted && step(pair); burst--) {}
            if (pair->executed == pair->posted) deactivate(pair);
        }
    }
    return unused;
}

void activate(struct pair *pair) {
    static pthread_t engine;
    if (!engine) REQUIRE(!pthread_create(&engine, NULL, run, NULL));
    if (pair->active) return;
    pair->active = true, pair->next_active = active, active = pair;
    pthread_cond_signal(&posted);
}

/* Drops any work that is left. */
void deactivate(struct pair *pair) {
    while (pair->executed != pair->posted) release(pair, &pair->ring[pair->executed++ % pair->cap.max_send_wr]);
    struct pair **link = &active;
    while (*link && *link != pair) link = &(*link)->next_active;
    if (*link) *link = pair->next_active;
    pair->active = false;
}
