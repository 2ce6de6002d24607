/* The double's adapters and memory regions.
 *
 * DOUBLE_PORTS lists ports, separated by semicolons. Each is an adapter's name and then words NAME=VALUE: the numbers
 * in `describe`, keys=HEX,HEX and sysfs=FOLDER. A name that repeats gives its adapter a second port. */
#define _GNU_SOURCE
#include "double.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct region *regions[MOST_OBJECTS];

static struct adapter adapters[16];
static int adapter_count;

static void describe(struct port *port, char *word) {
    struct adapter *adapter = port->adapter;
    const struct { const char *name; long *number; } numbers[] = {
        {"state", &port->state}, {"ethernet", &port->ethernet}, {"mtu", &port->mtu}, {"fabric", &port->fabric},
        {"fails_after", &port->fails_after}, {"inline", &adapter->inline_bytes}, {"reads", &adapter->reads},
        {"depth", &adapter->depth}, {"atomics", &adapter->atomics}, {"paging", &adapter->paging},
        {"pinnable", &adapter->pinnable}, {"holds_writes", &adapter->holds_writes},
        {"loses_every", &adapter->loses_every}, {"locked", &adapter->locked}, {"iwarp", &adapter->iwarp},
        {"ignores_inline", &adapter->ignores_inline}, {"swaps_results", &adapter->swaps_results},
        {"fixed_queues", &adapter->fixed_queues}, {"pins_until_sends", &adapter->pins_until_sends},
        {"max_qp", &adapter->max_qp}, {"taken_pairs", &adapter->taken_pairs}, {"creation_ms", &adapter->creation_ms},
        {"has_srq", &adapter->has_srq}, {"max_mr_size", &adapter->max_mr_size}, {"raises", &adapter->raises},
        {"needs_relaxed", &adapter->needs_relaxed}, {"masks_source", &adapter->masks_source},
        {"loses_acks", &adapter->loses_acks}, {"repeats_datagrams", &adapter->repeats_datagrams},
        {"counts_implicit", &adapter->counts_implicit}, {"stops_ms", &adapter->stops_ms},
        {"fails_stopped", &adapter->fails_stopped}, {"resolves_every", &adapter->resolves_every},
    };
    const char *name = strsep(&word, "=");
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (!strcmp(name, numbers[i].name)) {
            *numbers[i].number = atol(word);
            return;
        }
    }
    if (!strcmp(name, "sysfs")) {
        snprintf(adapter->device.ibdev_path, sizeof adapter->device.ibdev_path, "%s", word);
        return;
    }
    REQUIRE(!strcmp(name, "keys"));
    for (int i = 0; word; i++) port->keys[i] = strtol(strsep(&word, ","), NULL, 16);
}

__attribute__((constructor)) static void read_ports(void) {
    char *text = strdup(getenv("DOUBLE_PORTS") ?: ""), *words;
    for (long lid = 1; (words = strsep(&text, ";")) && *words; lid++) {
        const char *name = strsep(&words, " ");
        if (!adapter_count || strcmp(name, adapters[adapter_count - 1].device.name)) {
            struct adapter *new = &adapters[adapter_count++];
            *new = (struct adapter){.inline_bytes = 828, .reads = 16, .depth = 8192, .atomics = 1, .pinnable = LONG_MAX,
                                    .max_qp = 32768, .has_srq = 1, .max_mr_size = LONG_MAX, .raises = -1};
            new->held_end = &new->held;
            snprintf(new->device.name, sizeof new->device.name, "%s", name);
        }
        struct adapter *adapter = &adapters[adapter_count - 1];
        struct port *port = &adapter->ports[adapter->port_count++];
        *port = (struct port){adapter, .state = IBV_PORT_ACTIVE, .lid = lid, .mtu = 4096, .keys = {0xffff}};
        while (words) describe(port, strsep(&words, " "));
        adapter->device.transport_type = adapter->iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
    }
}

/* In reverse, because the library promises no order. */
struct ibv_device **ibv_get_device_list(int *count) {
    struct ibv_device **list = calloc(adapter_count + 1, sizeof *list);
    for (int i = 0; i < adapter_count; i++) list[i] = &adapters[adapter_count - 1 - i].device;
    *count = adapter_count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }

int ibv_fork_init(void) { return 0; }

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
    const struct adapter *adapter = adapter_of(context);
    *attr = (struct ibv_device_attr){
        .max_qp_wr = adapter->depth, .max_cqe = 65535, .max_pkeys = 128, .max_qp = adapter->max_qp,
        .max_srq = 256 * adapter->has_srq, .max_srq_wr = 4096 * adapter->has_srq, .max_mr_size = adapter->max_mr_size,
        .max_qp_rd_atom = adapter->reads, .max_qp_init_rd_atom = adapter->reads, .phys_port_cnt = adapter->port_count,
        .atomic_cap = adapter->atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
    };
    return 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size) {
    REQUIRE(!input && size >= offsetof(struct ibv_device_attr_ex, completion_timestamp_mask));
    long paging = adapter_of(context)->paging;
    attr->odp_caps.general_caps = (paging ? IBV_ODP_SUPPORT : 0) | (paging == IMPLICIT ? IBV_ODP_SUPPORT_IMPLICIT : 0);
    attr->odp_caps.per_transport_caps.rc_odp_caps =
        paging ? IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC : 0;
    return ibv_query_device(context, &attr->orig_attr);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    if (((struct adapter *)device)->locked) return errno = EACCES, NULL;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return NULL;
    struct context *context = NEW(struct context);
    struct verbs_context *table = &context->table;
    context->bell = ends[1];
    *table = (struct verbs_context){.query_device_ex = query_device_ex, .sz = sizeof *table};
    table->context = (struct ibv_context){
        .device = device, .async_fd = ends[0], .abi_compat = __VERBS_ABI_IS_EXTENDED,
        .ops = {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv,
                .post_srq_recv = post_srq_recv},
    };
    return &table->context;
}

int ibv_close_device(struct ibv_context *context) {
    close(context->async_fd);
    close(context_of(context)->bell);
    return free(context_of(context)), 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    return read(context->async_fd, event, sizeof *event) == sizeof *event ? 0 : -1;
}

void ibv_ack_async_event(struct ibv_async_event *event) { REQUIRE(event); }

struct port *port_of(struct ibv_context *context, unsigned number) {
    REQUIRE(number >= 1 && number <= adapter_of(context)->port_count);
    return &adapter_of(context)->ports[number - 1];
}

/* As on mlx5: link-local in versions 1 and 2, a hole, then IPv4 in both versions. */
enum { ETHERNET_GIDS = 5, GID_HOLE = 2 };

static union ibv_gid gid_of(const struct port *port, unsigned index) {
    uint8_t last = port->lid;
    if (index > GID_HOLE) return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 192, 0, 2, last}};
    return (union ibv_gid){.raw = {0xfe, 0x80, [15] = last}};
}

static bool has_gid(const struct port *port, unsigned index) {
    return port->ethernet ? index < ETHERNET_GIDS && index != GID_HOLE : index == 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index, struct ibv_gid_entry *entry,
                      uint32_t flags, size_t size) {
    const struct port *port = port_of(context, number);
    REQUIRE(!flags && size >= sizeof *entry);
    if (!has_gid(port, index)) return ENODATA;
    int version = index == 1 || index == 4 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    *entry = (struct ibv_gid_entry){gid_of(port, index), index, number, port->ethernet ? version : IBV_GID_TYPE_IB, 0};
    return 0;
}

bool path_is_valid(struct ibv_context *context, const struct ibv_ah_attr *path) {
    const struct port *port = port_of(context, path->port_num);
    if (!path->is_global) return !port->ethernet && path->dlid;
    return has_gid(port, path->grh.sgid_index) && path->grh.hop_limit;
}

/* On Ethernet the kernel looks up another port's MAC address, and does not ask again if the answer is lost. */
bool path_resolves(struct ibv_context *context, const struct ibv_ah_attr *path) {
    const struct port *port = port_of(context, path->port_num);
    struct adapter *adapter = port->adapter;
    if (!port->ethernet || !adapter->resolves_every || path_leads(port, path, port)) return true;
    return ++adapter->lookups % adapter->resolves_every == 0;
}

bool path_leads(const struct port *from, const struct ibv_ah_attr *path, const struct port *to) {
    union ibv_gid gid = gid_of(to, path->grh.sgid_index);
    return from->state == IBV_PORT_ACTIVE && to->state == IBV_PORT_ACTIVE && from->fabric == to->fabric &&
           from->ethernet == to->ethernet && (to->ethernet || path->dlid == to->lid) &&
           (!path->is_global || !memcmp(&gid, &path->grh.dgid, sizeof gid));
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *attr) {
    LOCKED;
    const struct port *port = port_of(context, number);
    struct ibv_port_attr all = {
        .state = port->state, .active_mtu = __builtin_ctzl(port->mtu) - 7, .gid_tbl_len = 8, .max_msg_sz = 1 << 30,
        .pkey_tbl_len = MOST_KEYS, .lid = port->ethernet ? 0 : port->lid,
        .link_layer = port->ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
    };
    memcpy(attr, &all, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t number, int index, __be16 *key) {
    REQUIRE(index < MOST_KEYS);
    *key = htobe16(port_of(context, number)->keys[index]);
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct ibv_pd *domain = NEW(struct ibv_pd);
    domain->context = context;
    return domain;
}

int ibv_dealloc_pd(struct ibv_pd *domain) {
    LOCKED;
    for (int i = 0; i < MOST_OBJECTS; i++)
        REQUIRE((!regions[i] || regions[i]->mr.pd != domain) && (!pairs[i] || pairs[i]->qp.pd != domain));
    return free(domain), 0;
}

bool is_accessible(uint64_t address, size_t len, bool for_writing) {
    size_t slack = address % getpagesize();
    return !madvise((void *)(address - slack), len + slack, for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

static void count_implicit(struct adapter *adapter, size_t len, int change) {
    if (len == SIZE_MAX && adapter->counts_implicit)
        dprintf(STDERR_FILENO, "implicit regions: %ld\n", adapter->implicit_count += change);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t len, int rights) {
    static uint32_t last_key;
    LOCKED;
    struct adapter *adapter = adapter_of(domain->context);
    bool writable = rights & IBV_ACCESS_LOCAL_WRITE;
    REQUIRE(len && (writable || !(rights & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))));
    REQUIRE(adapter->atomics || !(rights & IBV_ACCESS_REMOTE_ATOMIC));
    if (adapter->needs_relaxed && !(rights & IBV_ACCESS_RELAXED_ORDERING)) return errno = EOPNOTSUPP, NULL;
    if (len != SIZE_MAX && len > (size_t)adapter->max_mr_size) return errno = EINVAL, NULL;
    if (rights & IBV_ACCESS_ON_DEMAND) {
        REQUIRE(len == SIZE_MAX ? adapter->paging == IMPLICIT && !start : adapter->paging != NO_PAGING);
    } else {
        if (len > (size_t)adapter->pinnable) return errno = ENOMEM, NULL;
        if (!is_accessible((uintptr_t)start, len, writable)) return errno = EFAULT, NULL;
        adapter->pinnable -= len;
    }
    count_implicit(adapter, len, 1);
    while (regions[++last_key % MOST_OBJECTS]) {}
    struct region *region = regions[last_key % MOST_OBJECTS] = NEW(struct region);
    *region = (struct region){{domain->context, domain, start, len, .lkey = last_key, .rkey = ~last_key}, rights};
    return &region->mr;
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    LOCKED;
    land_writes(adapter_of(mr->context));
    if (!(((struct region *)mr)->rights & IBV_ACCESS_ON_DEMAND)) adapter_of(mr->context)->pinnable += mr->length;
    count_implicit(adapter_of(mr->context), mr->length, -1);
    regions[mr->lkey % MOST_OBJECTS] = NULL;
    return free(mr), 0;
}
