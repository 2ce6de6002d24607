// Active messages of UCX's lowest layer over its posix shared memory, as `ucx_perftest -x posix -t am_lat` sends them.
#include "bench.h"

#include <uct/api/uct.h>

static uct_iface_h interface;
static uct_ep_h endpoint;
static uct_iface_attr_t limits;
static struct {
  long round, arrived, taken;
  size_t size;
  int (*is_right)(const char *, size_t, long), has_failed;
} expected;

static ucs_status_t on_message(void *unused, void *bytes, size_t length, unsigned flags) {
  (void)unused, (void)flags;
  long round = expected.round + expected.arrived++ - expected.taken;
  expected.has_failed |= !expected.is_right((char *)bytes + length - expected.size, expected.size, round);
  return UCS_OK;
}

static uct_md_h open_posix(void) {
  uct_component_h *components;
  unsigned count;
  uct_md_config_t *config;
  uct_md_h domain = NULL;
  CHECK(uct_query_components(&components, &count) == UCS_OK);
  for (unsigned i = 0; i < count; i++) {
    uct_component_attr_t about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    if (uct_component_query(components[i], &about) != UCS_OK || strcmp(about.name, "posix")) continue;
    CHECK(uct_md_config_read(components[i], NULL, NULL, &config) == UCS_OK);
    CHECK(uct_md_open(components[i], "posix", config, &domain) == UCS_OK);
  }
  CHECK(domain);
  return domain;
}

void open_link(int control) {
  (void)control;
  uct_md_h domain = open_posix();
  ucs_async_context_t *context;
  uct_worker_h worker;
  uct_iface_config_t *config;
  uct_iface_params_t choice = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
                               .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                               .mode.device = {.tl_name = "posix", .dev_name = "memory"}};
  CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &context) == UCS_OK);
  CHECK(uct_worker_create(context, UCS_THREAD_MODE_SINGLE, &worker) == UCS_OK);
  CHECK(uct_md_iface_config_read(domain, "posix", NULL, NULL, &config) == UCS_OK);
  CHECK(uct_iface_open(domain, worker, &choice, config, &interface) == UCS_OK);
  CHECK(uct_iface_query(interface, &limits) == UCS_OK);
  CHECK(uct_iface_set_am_handler(interface, 0, on_message, NULL, 0) == UCS_OK);
  struct { char device[256], interface[256]; } mine = {0}, theirs;
  CHECK(uct_iface_get_device_address(interface, (void *)mine.device) == UCS_OK);
  CHECK(uct_iface_get_address(interface, (void *)mine.interface) == UCS_OK);
  swap_bytes(&mine, &theirs, sizeof mine);
  uct_ep_params_t peer = {.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
                          .iface = interface, .dev_addr = (void *)theirs.device, .iface_addr = (void *)theirs.interface};
  CHECK(uct_ep_create(&peer, &endpoint) == UCS_OK);
}

size_t longest_message(void) { return limits.cap.am.max_bcopy; }

static size_t pack(void *to, void *size) {
  memcpy(to, job.buffer, (size_t)size);
  return (size_t)size;
}

void link_send(const char *bytes, size_t size) {
  for (long outcome;; uct_iface_progress(interface)) {
    if (size + sizeof(uint64_t) <= limits.cap.am.max_short) outcome = uct_ep_am_short(endpoint, 0, 0, bytes, size);
    else outcome = uct_ep_am_bcopy(endpoint, 0, pack, (void *)size, 0);
    if (outcome >= 0) return;
    CHECK(outcome == UCS_ERR_NO_RESOURCE);
  }
}

void link_flush(void) {}

int link_receive(size_t size, long round, int (*is_right)(const char *, size_t, long)) {
  expected.size = size, expected.round = round, expected.is_right = is_right;
  while (expected.arrived == expected.taken) uct_iface_progress(interface);
  expected.taken++;
  return !expected.has_failed;
}
