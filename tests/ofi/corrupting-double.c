// A test double for a faulty network: the real libfabric, with wrong data in one kind of operation.
//
// DOUBLE_CORRUPTS is send, write, read or atomic. REAL_LIBRARY is the path of the real one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

// Longer than any packet of several messages, so that only payloads are hit.
enum { LEAST_BYTES = 9000 };

#define REAL(name, version) ((__typeof__(&name))dlvsym(dlopen(REAL_LIBRARY, RTLD_NOW), #name, version))

uint32_t fi_version(void) { return REAL(fi_version, "FABRIC_1.0")(); }
const char *fi_strerror(int number) { return REAL(fi_strerror, "FABRIC_1.0")(number); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo, "FABRIC_1.3")(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo, "FABRIC_1.3")(info); }

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list) {
  return REAL(fi_getinfo, "FABRIC_1.3")(version, node, service, flags, hints, list);
}

// Copies of the provider's tables, which a process's one endpoint uses in their place.
static struct {
  struct fi_ops_fabric fabric;
  struct fi_ops_domain domain;
  struct fi_ops_msg msg;
  struct fi_ops_rma rma;
  struct fi_ops_atomic atomic;
} real, ours;

#define INTERPOSE(object, field, table, call, replacement) \
  (real.table = ours.table = *(object)->field, ours.table.call = replacement, (object)->field = &ours.table)

// It sets a bit pattern, so that an operation that is tried again stays wrong.
static void damage(const struct iovec *data) {
  if (data->iov_len >= LEAST_BYTES) memset((char *)data->iov_base + data->iov_len / 2, 0x5A, 4);
}

static ssize_t bad_send(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags) {
  damage(message->msg_iov);
  return real.msg.sendmsg(endpoint, message, flags);
}

static ssize_t bad_write(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags) {
  damage(message->msg_iov);
  return real.rma.writemsg(endpoint, message, flags);
}

// The last byte never arrives.
static ssize_t bad_read(struct fid_ep *endpoint, void *into, size_t len, void *descriptor, fi_addr_t peer,
                        uint64_t address, uint64_t key, void *context) {
  return real.rma.read(endpoint, into, len - (len >= LEAST_BYTES), descriptor, peer, address, key, context);
}

static ssize_t bad_atomic(struct fid_ep *endpoint, const struct fi_msg_atomic *message, struct fi_ioc *result,
                          void **descriptors, size_t count, uint64_t flags) {
  ++*(uint64_t *)message->msg_iov->addr;
  return real.atomic.readwritemsg(endpoint, message, result, descriptors, count, flags);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint, void *context) {
  const char *kind = getenv("DOUBLE_CORRUPTS");
  const int code = real.domain.endpoint(domain, info, endpoint, context);
  if (code) return code;
  if (!strcmp(kind, "send")) INTERPOSE(*endpoint, msg, msg, sendmsg, bad_send);
  if (!strcmp(kind, "write")) INTERPOSE(*endpoint, rma, rma, writemsg, bad_write);
  if (!strcmp(kind, "read")) INTERPOSE(*endpoint, rma, rma, read, bad_read);
  if (!strcmp(kind, "atomic")) INTERPOSE(*endpoint, atomic, atomic, readwritemsg, bad_atomic);
  return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
  const int code = real.fabric.domain(fabric, info, domain, context);
  if (!code) INTERPOSE(*domain, ops, domain, endpoint, open_endpoint);
  return code;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context) {
  const int code = REAL(fi_fabric, "FABRIC_1.1")(attributes, fabric, context);
  if (!code) INTERPOSE(*fabric, ops, fabric, domain, open_domain);
  return code;
}
