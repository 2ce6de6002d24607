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
    {"efa", "efa", 0, FI_MR_LOCAL | BASIC, 4, 4096, SIZE_MAX, 512, FI_AV_TABLE, 10},
    {"hardest", "hardest", FI_CONTEXT2 | FI_ASYNC_IOV, FI_MR_LOCAL | FI_MR_ENDPOINT | BASIC, 8, 0, 70000, 1, FI_AV_MAP, 70},
    {"prefixed", "prefixed", FI_MSG_PREFIX, 0, 8, 0, SIZE_MAX, 512, FI_AV_TABLE, 0},
    {"tiny", "tiny", 0, 0, 8, 0, 4096, 512, FI_AV_TABLE, 0},
};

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

fi_addr_t address_of(size_t index) { return profile->av_type == FI_AV_MAP ? (uintptr_t)&domains[index] : index; }

uint32_t fi_version(void) { return FI_VERSION(1, 17); }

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

int fi_getinfo(uint32_t, const char *, const char *, uint64_t, const struct fi_info *hints, struct fi_info **list) {
  struct fi_info **end = list;
  *end = NULL;
  for (const struct profile *p = profiles; p < profiles + count_of(profiles); p++) {
    const char *filter = getenv("FI_PROVIDER"), *wanted = hints ? hints->fabric_attr->prov_name : NULL;
    if ((filter && strcmp(p->name, filter)) || (wanted && strcmp(p->name, wanted))) continue;
    if (hints && (p->mode & ~hints->mode || p->mr_mode & ~hints->domain_attr->mr_mode || hints->tx_attr->msg_order))
      continue;
    struct fi_info *info = *end = fi_dupinfo(hints);
    end = &info->next;
    free(info->fabric_attr->prov_name);
    *info->fabric_attr = (struct fi_fabric_attr){.name = strdup(p->fabric), .prov_name = strdup(p->name)};
    info->mode = p->mode;
    info->domain_attr->name = strdup("double0");
    info->domain_attr->mr_mode = p->mr_mode;
    info->domain_attr->mr_key_size = p->key_size;
    info->domain_attr->av_type = p->av_type;
    info->ep_attr->max_msg_size = p->max_msg_size;
    info->tx_attr->inject_size = p->inject_size;
    info->tx_attr->size = info->rx_attr->size = p->depth;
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

static int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result, void *) {
  static struct fi_ops calls = {.close = close_nothing, .bind = endpoint_bind, .control = endpoint_enable};
  static struct fi_ops_cm naming = {.getname = endpoint_name};
  struct domain *domain = (struct domain *)fid;
  DEMAND(info->ep_attr->type == FI_EP_RDM && info->domain_attr->threading == FI_THREAD_DOMAIN);
  domain->caps = info->caps;
  domain->op_flags = info->tx_attr->op_flags;
  domain->endpoint =
      (struct fid_ep){.fid.ops = &calls, .cm = &naming, .msg = &message_calls, .rma = &rma_calls, .atomic = &atomic_calls};
  *result = &domain->endpoint;
  return 0;
}

static int table_insert(struct fid_av *, const void *name, size_t count, fi_addr_t *address, uint64_t, void *) {
  DEMAND(count == 1);
  *address = address_of(*(const char *)name);
  return 1;
}

static int table_open(struct fid_domain *fid, struct fi_av_attr *attributes, struct fid_av **result, void *) {
  static struct fi_ops_av calls = {.insert = table_insert};
  DEMAND(attributes->type == profile->av_type || attributes->type == FI_AV_UNSPEC);
  *result = &((struct domain *)fid)->table;
  **result = (struct fid_av){.fid.ops = &plain_calls, .ops = &calls};
  return 0;
}

static int queue_open(struct fid_domain *fid, struct fi_cq_attr *attributes, struct fid_cq **result, void *) {
  struct domain *domain = (struct domain *)fid;
  if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  DEMAND(attributes->format == FI_CQ_FORMAT_MSG);
  domain->queue_size = attributes->size;
  domain->queue = (struct fid_cq){.fid.ops = &plain_calls, .ops = &queue_calls};
  *result = &domain->queue;
  return 0;
}

static int domain_open(struct fid_fabric *, struct fi_info *, struct fid_domain **result, void *) {
  static struct fi_ops_domain calls = {.av_open = table_open, .cq_open = queue_open, .endpoint = endpoint_open};
  static struct fi_ops_mr registration = {.reg = region_open};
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
  for (size_t i = 0; i < count_of(profiles); i++)
    if (!strcmp(profiles[i].fabric, attributes->name)) profile = &profiles[i];
  *result = &fabric;
  return 0;
}
