// Discovery, and the objects that a caller opens.
#include <sys/mman.h>
#include <unistd.h>

#include "double.h"

enum { BASIC = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY };

static const struct profile profiles[] = {
    {"psm2", "psm2", FI_CONTEXT, 0, 8, 64, 0xFFFFF000, 512, FI_AV_MAP, 10},
    {"opx", "opx", FI_CONTEXT2 | FI_ASYNC_IOV, 0, 1, 8192, 0xFFFFFFFF, 512, FI_AV_MAP, 10},
    {"cxi", "cxi", 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED, 4, 192, 0xFFFFFFFF, 512, FI_AV_TABLE, 10},
    {"efa", "efa-direct", FI_CONTEXT2, FI_MR_LOCAL | BASIC, 4, 32, 1 << 30, 512, FI_AV_TABLE, 10},
    {"efa", "efa", 0, BASIC, 4, 4096, SIZE_MAX, 512, FI_AV_TABLE, 10},
    {"hardest", "hardest", FI_CONTEXT2 | FI_ASYNC_IOV, FI_MR_LOCAL | FI_MR_ENDPOINT | BASIC, 8, 0, 70000, 1, FI_AV_MAP, 70},
    {"prefixed", "prefixed", FI_MSG_PREFIX, 0, 8, 0, SIZE_MAX, 512, FI_AV_TABLE, 0},
    {"tiny", "tiny", 0, 0, 8, 0, 4096, 512, FI_AV_TABLE, 0},
};

struct totals totals;
const struct profile *profile;
struct domain domains[MOST_ENDPOINTS];
static atomic_size_t opened;
static pthread_mutex_t world = PTHREAD_MUTEX_INITIALIZER;

struct domain *enter(struct domain *domain) {
  DEMAND(!atomic_exchange(&domain->entered, true));
  pthread_mutex_lock(&world);
  return domain;
}

ssize_t leave(struct domain *domain, ssize_t result) {
  pthread_mutex_unlock(&world);
  domain->entered = false;
  return result;
}

bool has_fault(const char *name) {
  const char *fault = getenv("DOUBLE_FAULT");
  return fault && !strcmp(fault, name);
}

bool imitates(const char *name) { return !strcmp(profile->name, name); }

bool can_map(const void *start, size_t len) {
  size_t slack = (uintptr_t)start % getpagesize();
  if (!imitates("cxi") || !(profile->mr_mode & FI_MR_ALLOCATED)) return true;
  return !madvise((char *)start - slack, len + slack, MADV_POPULATE_WRITE);
}

static fi_addr_t address_of(size_t entry) { return profile->av_type == FI_AV_MAP ? ~(entry + 1) : entry; }

struct domain *domain_at(const struct domain *from, fi_addr_t address) {
  size_t entry = profile->av_type == FI_AV_MAP ? ~address - 1 : address;
  DEMAND(entry < from->peer_count);
  return &domains[(size_t)from->peers[entry]];
}

__attribute__((destructor)) static void report(void) {
  if (!opened) return;
  fprintf(stderr, "strict double: receives %zu inserted %zu copied %zu expected %zu\n", totals.receives, totals.inserted,
          totals.copied, totals.expected);
}

uint32_t fi_version(void) { return FI_VERSION(1, 22); }

const char *fi_strerror(int number) { return strerror(number); }

static void *copy(const void *original, size_t size) {
  return original ? memcpy(malloc(size), original, size) : calloc(1, size);
}

static char *copy_text(const char *text) { return text ? strdup(text) : NULL; }

struct fi_info *fi_dupinfo(const struct fi_info *original) {
  struct fi_info *info = copy(original, sizeof *info);
  info->next = NULL;
  info->tx_attr = copy(info->tx_attr, sizeof *info->tx_attr);
  info->rx_attr = copy(info->rx_attr, sizeof *info->rx_attr);
  info->ep_attr = copy(info->ep_attr, sizeof *info->ep_attr);
  info->domain_attr = copy(info->domain_attr, sizeof *info->domain_attr);
  info->fabric_attr = copy(info->fabric_attr, sizeof *info->fabric_attr);
  info->domain_attr->name = copy_text(info->domain_attr->name);
  info->fabric_attr->name = copy_text(info->fabric_attr->name);
  info->fabric_attr->prov_name = copy_text(info->fabric_attr->prov_name);
  return info;
}

void fi_freeinfo(struct fi_info *info) {
  if (!info) return;
  fi_freeinfo(info->next);
  void *parts[] = {info->domain_attr->name, info->fabric_attr->name, info->fabric_attr->prov_name, info->tx_attr,
                   info->rx_attr,           info->ep_attr,           info->domain_attr,            info->fabric_attr};
  for (size_t i = 0; i < count_of(parts); i++) free(parts[i]);
  free(info);
}

// Device n is on PCI bus n.
static struct fid_nic *nic_of(size_t device, bool is_up) {
  static struct {
    struct fid_nic nic;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
  } nics[MOST_DEVICES];
  DEMAND(device < MOST_DEVICES);
  pthread_mutex_lock(&world);
  if (!nics[device].nic.bus_attr) {
    nics[device].bus = (struct fi_bus_attr){FI_BUS_PCI, .attr.pci.bus_id = device};
    nics[device].link.state = is_up ? FI_LINK_UP : FI_LINK_DOWN;
    nics[device].nic = (struct fid_nic){.bus_attr = &nics[device].bus, .link_attr = &nics[device].link};
  }
  pthread_mutex_unlock(&world);
  return &nics[device].nic;
}

static int registration_modes(const struct profile *p, int offered) {
  if (!strcmp(p->name, "efa")) return p->mr_mode | (offered & FI_MR_LOCAL);
  if (!strcmp(p->name, "cxi") && getenv("FI_CXI_ODP")) return p->mr_mode & (offered | ~FI_MR_ALLOCATED);
  return p->mr_mode;
}

int fi_getinfo(uint32_t version, const char *, const char *, uint64_t, const struct fi_info *hints, struct fi_info **list) {
  const char *filter = getenv("FI_PROVIDER"), *wanted = hints ? hints->fabric_attr->prov_name : NULL;
  const char *links = getenv("DOUBLE_DEVICES") ?: "u";
  struct fi_info **end = list;
  *end = NULL;
  for (const struct profile *p = profiles; p < profiles + count_of(profiles); p++) {
    if ((filter && strcmp(p->name, filter)) || (wanted && strcmp(p->name, wanted))) continue;
    int mr_mode = registration_modes(p, hints ? hints->domain_attr->mr_mode : 0);
    if (hints && (p->mode & ~hints->mode || mr_mode & ~hints->domain_attr->mr_mode || hints->tx_attr->msg_order)) continue;
    for (size_t device = 0; links[device]; device++) {
      struct fi_info *info = *end = fi_dupinfo(hints);
      end = &info->next;
      free(info->fabric_attr->prov_name);
      *info->fabric_attr =
          (struct fi_fabric_attr){.name = strdup(p->fabric), .prov_name = strdup(p->name), .api_version = version};
      info->mode = p->mode;
      info->nic = nic_of(device, links[device] == 'u');
      info->domain_attr->name = strdup("double0");
      info->domain_attr->name[strlen("double")] += device;
      info->domain_attr->mr_mode = mr_mode;
      info->domain_attr->mr_key_size = p->key_size;
      info->domain_attr->av_type = p->av_type;
      info->ep_attr->max_msg_size = p->max_msg_size;
      info->tx_attr->inject_size = p->inject_size;
      info->tx_attr->size = info->rx_attr->size = p->depth;
    }
  }
  return *list ? 0 : -FI_ENODATA;
}

static int close_nothing(struct fid *) { return 0; }
static struct fi_ops plain_calls = {.close = close_nothing};

static int region_close(struct fid *fid) {
  struct region *region = (struct region *)fid;
  enter(region->domain);
  DEMAND(region->live);
  region->live = false;
  return leave(region->domain, 0);
}

static int region_bind(struct fid *fid, struct fid *endpoint, uint64_t) {
  struct region *region = (struct region *)fid;
  DEMAND(profile->mr_mode & FI_MR_ENDPOINT && endpoint == &region->domain->endpoint.fid);
  region->bound = true;
  return 0;
}

static int region_enable(struct fid *fid, int command, void *) {
  struct region *region = (struct region *)fid;
  DEMAND(command == FI_ENABLE && (region->bound || !(profile->mr_mode & FI_MR_ENDPOINT)));
  region->enabled = true;
  region->fid.key = region->key;
  region->fid.mem_desc = region;
  return 0;
}

static int region_open(struct fid *fid, const void *start, size_t len, uint64_t access, uint64_t offset, uint64_t key,
                       uint64_t flags, struct fid_mr **result, void *) {
  static struct fi_ops calls = {.close = region_close, .bind = region_bind, .control = region_enable};
  struct domain *domain = enter((struct domain *)fid);
  DEMAND(!offset && !flags);
  size_t slack = (uintptr_t)start % getpagesize();
  if (profile->mr_mode & FI_MR_ALLOCATED) DEMAND(start && !msync((char *)start - slack, len + slack, MS_ASYNC));
  if (!can_map(start, len)) return leave(domain, -FI_EFAULT);
  if (profile->mr_mode & FI_MR_PROV_KEY) key = random();
  DEMAND(profile->key_size == 8 || key >> 8 * profile->key_size == 0);
  struct region *unused = NULL;
  for (struct region *region = domain->regions; region < domain->regions + MOST_REGIONS; region++) {
    if (!region->live) unused = region;
    else if (region->key == key) return leave(domain, -FI_ENOKEY);
  }
  DEMAND(unused);
  *unused = (struct region){{{.ops = &calls}, NULL, FI_KEY_NOTAVAIL}, domain, (uintptr_t)start, len, access, key, true, false, false};
  if (!(profile->mr_mode & FI_MR_ENDPOINT)) region_enable(&unused->fid.fid, FI_ENABLE, NULL);
  *result = &unused->fid;
  return leave(domain, 0);
}

static int endpoint_name(struct fid *fid, void *name, size_t *len) {
  struct domain *domain = container_of(fid, struct domain, endpoint);
  DEMAND(domain->enabled && *len >= 1);
  *(char *)name = domain - domains;
  *len = 1;
  return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *, uint64_t) {
  DEMAND(!container_of(fid, struct domain, endpoint)->enabled);
  return 0;
}

static int endpoint_enable(struct fid *fid, int command, void *) {
  container_of(fid, struct domain, endpoint)->enabled = command == FI_ENABLE;
  return 0;
}

static int endpoint_option(struct fid *fid, int level, int name, const void *value, size_t len) {
  struct domain *domain = container_of(fid, struct domain, endpoint);
  DEMAND(!domain->enabled && level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV && len == sizeof(size_t));
  domain->min_multi_receive = *(const size_t *)value;
  return 0;
}

static int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result, void *) {
  static struct fi_ops calls = {.close = close_nothing, .bind = endpoint_bind, .control = endpoint_enable};
  static struct fi_ops_cm naming = {.getname = endpoint_name};
  static struct fi_ops_ep options = {.setopt = endpoint_option};
  struct domain *domain = (struct domain *)fid;
  const char *most = getenv("DOUBLE_ENDPOINTS");
  if (most && domain - domains >= atoi(most)) return -FI_ENOSPC;
  // Without both, opx sends to its own host through the adapter.
  DEMAND(!imitates("opx") || (info->caps & FI_LOCAL_COMM && info->caps & FI_REMOTE_COMM));
  domain->min_multi_receive = 64;
  DEMAND(info->ep_attr->type == FI_EP_RDM && info->domain_attr->threading == FI_THREAD_DOMAIN);
  domain->caps = info->caps;
  domain->op_flags = info->tx_attr->op_flags;
  domain->endpoint = (struct fid_ep){
      .fid.ops = &calls, .ops = &options, .cm = &naming, .msg = &message_calls, .rma = &rma_calls, .atomic = &atomic_calls};
  *result = &domain->endpoint;
  return 0;
}

static int table_insert(struct fid_av *table, const void *names, size_t count, fi_addr_t *addresses, uint64_t, void *) {
  struct domain *domain = enter(container_of(table, struct domain, table));
  // opx makes its table anew.
  if (imitates("opx")) totals.copied += domain->peer_count;
  totals.inserted += count;
  domain->peers = realloc(domain->peers, domain->peer_count + count);
  memcpy(domain->peers + domain->peer_count, names, count);
  for (size_t i = 0; i < count; i++) addresses[i] = address_of(domain->peer_count++);
  return leave(domain, count);
}

static int table_open(struct fid_domain *fid, struct fi_av_attr *attributes, struct fid_av **result, void *) {
  static struct fi_ops_av calls = {.insert = table_insert};
  DEMAND(attributes->type == profile->av_type || attributes->type == FI_AV_UNSPEC);
  if (attributes->count > totals.expected) totals.expected = attributes->count;
  *result = &((struct domain *)fid)->table;
  **result = (struct fid_av){.fid.ops = &plain_calls, .ops = &calls};
  return 0;
}

static int queue_open(struct fid_domain *fid, struct fi_cq_attr *attributes, struct fid_cq **result, void *) {
  struct domain *domain = (struct domain *)fid;
  if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  DEMAND(attributes->format == FI_CQ_FORMAT_DATA);
  DEMAND(attributes->size || imitates("cxi"));
  domain->queue_size = attributes->size ?: (size_t)atoi(getenv("FI_CXI_DEFAULT_CQ_SIZE") ?: "1024");
  domain->queue = (struct fid_cq){.fid.ops = &plain_calls, .ops = &queue_calls};
  *result = &domain->queue;
  return 0;
}

static int domain_open(struct fid_fabric *, struct fi_info *info, struct fid_domain **result, void *) {
  static struct fi_ops_domain calls = {.av_open = table_open, .cq_open = queue_open, .endpoint = endpoint_open};
  static struct fi_ops_mr registration = {.reg = region_open};
  if (has_fault("service")) return -FI_ENOSYS;
  pthread_mutex_lock(&world);
  if (!profile) {
    static struct profile active;
    for (size_t i = 0; i < count_of(profiles); i++)
      if (!strcmp(profiles[i].fabric, info->fabric_attr->name)) active = profiles[i];
    active.mr_mode = info->domain_attr->mr_mode;
    profile = &active;
  }
  pthread_mutex_unlock(&world);
  size_t index = opened++;
  DEMAND(index < MOST_ENDPOINTS);
  *result = &domains[index].fid;
  **result = (struct fid_domain){.fid.ops = &plain_calls, .ops = &calls, .mr = &registration};
  return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **result, void *) {
  static struct fi_ops_fabric calls = {.domain = domain_open};
  static struct fid_fabric fabric = {.fid.ops = &plain_calls, .ops = &calls};
  DEMAND(strcmp(attributes->name, "efa-direct"));
  // For earlier callers, efa turns off the RDMA of its older devices.
  DEMAND(strcmp(attributes->name, "efa") || attributes->api_version >= FI_VERSION(1, 18));
  *result = &fabric;
  return 0;
}
