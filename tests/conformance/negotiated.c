/* Prepare, then commit or cancel. */
#include "harness.h"

enum { IS_LONG = 1, OWN_BUFFER = 2, CANCEL_FIRST = 4, SECOND_FORM = 8, STYLES = 16 };
static counter_t replies;

/* `payload` is the client's buffer, which a style may leave unused. */
static void *fill_descriptor(gex_AM_SrcDesc_t descriptor, int style, void *payload, size_t bytes) {
  CHECK(descriptor != GEX_AM_SRCDESC_NO_OP);
  void *address = gex_AM_SrcDescAddr(descriptor);
  CHECK(gex_AM_SrcDescSize(descriptor) >= bytes && gex_AM_SrcDescSize(descriptor) <= bytes + 100);
  CHECK(style & OWN_BUFFER ? address == payload : (uintptr_t)address % 8 == 0);
  fill(address, bytes, style + me);
  return address;
}

HANDLER(finish, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REPLY, 2, UNUSED gex_Token_t token, void *data, size_t bytes,
        gex_AM_Arg_t style, gex_AM_Arg_t expected) {
  CHECK_EQUAL(bytes, expected);
  CHECK_BYTES(data, bytes, style + next);
  if (style & IS_LONG) CHECK(data == base[me] + HALF);
  count_one(&replies);
}

static gex_AM_SrcDesc_t prepare_reply(gex_Token_t token, int style, void *payload, size_t bytes) {
  void *offered = style & OWN_BUFFER ? payload : NULL;
  gex_Event_t *local = offered ? GEX_EVENT_NOW : NULL;
  gex_AM_SrcDesc_t descriptor = style & IS_LONG
                                    ? gex_AM_PrepareReplyLong(token, offered, bytes, bytes + 100, NULL, local, 0, 2)
                                    : gex_AM_PrepareReplyMedium(token, offered, bytes, bytes + 100, local, 0, 2);
  fill_descriptor(descriptor, style, payload, bytes);
  return descriptor;
}

HANDLER(answer, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQUEST, 1, gex_Token_t token, void *data, size_t bytes,
        gex_AM_Arg_t style) {
  CHECK_BYTES(data, bytes, style + previous);
  char *payload = filled(bytes + 100, 0), *to = base[previous] + HALF;
  if (style & CANCEL_FIRST) {
    gex_AM_SrcDesc_t unwanted = prepare_reply(token, style, payload, bytes);
    CHECK_OK(style & IS_LONG ? gex_AM_CancelReplyLong(unwanted, 0) : gex_AM_CancelReplyMedium(unwanted, 0));
  }
  gex_AM_SrcDesc_t reply = prepare_reply(token, style, payload, bytes);
  switch (style & (IS_LONG | SECOND_FORM)) {
    case 0: gex_AM_CommitReplyMedium2(reply, finish, bytes, style, bytes); break;
    case IS_LONG: gex_AM_CommitReplyLong(reply, finish, bytes, to, style, bytes); break;
    case SECOND_FORM: CHECK_OK(gex_AM_CommitReplyMedium_v2(reply, finish, bytes, 0, style, bytes)); break;
    default: CHECK_OK(gex_AM_CommitReplyLong2_v2(reply, finish, bytes, to, 0, style, bytes));
  }
  fill(payload, bytes, 0xbad);
  free(payload);
}

static gex_AM_SrcDesc_t prepare_request(int style, void *payload, size_t bytes, gex_Event_t *local) {
  void *offered = style & OWN_BUFFER ? payload : NULL;
  if (!offered) local = NULL;
  gex_AM_SrcDesc_t descriptor =
      style & IS_LONG ? gex_AM_PrepareRequestLong(world, next, offered, bytes, bytes + 100, base[next], local, 0, 1)
                      : gex_AM_PrepareRequestMedium(world, next, offered, bytes, bytes + 100, local, 0, 1);
  fill_descriptor(descriptor, style, payload, bytes);
  return descriptor;
}

static int cancel_request(gex_AM_SrcDesc_t request, int style) {
  return style & IS_LONG ? gex_AM_CancelRequestLong(request, 0) : gex_AM_CancelRequestMedium(request, 0);
}

/* Commits `bytes` of the `prepared`. */
static void exchange(int style, size_t prepared, size_t bytes) {
  char *payload = filled(prepared + 100, 0);
  gex_Event_t local = GEX_EVENT_INVALID;
  if (style & CANCEL_FIRST) CHECK_OK(cancel_request(prepare_request(style, payload, prepared, &local), style));
  gex_AM_SrcDesc_t request = prepare_request(style, payload, prepared, &local);
  switch (style & (IS_LONG | SECOND_FORM)) {
    case 0: gex_AM_CommitRequestMedium(request, answer, bytes, style); break;
    case IS_LONG: gex_AM_CommitRequestLong1(request, answer, bytes, base[next], style); break;
    case SECOND_FORM: CHECK_OK(gex_AM_CommitRequestMedium1_v2(request, answer, bytes, 0, style)); break;
    default: CHECK_OK(gex_AM_CommitRequestLong_v2(request, answer, bytes, base[next], 0, style));
  }
  if (style & OWN_BUFFER) gex_Event_Wait(local);
  fill(payload, prepared, 0xbad);
  await_count(&replies, 1);
  free(payload);
}

static size_t limit_of(int style) {
  const gex_Flags_t flags = style & OWN_BUFFER ? GEX_FLAG_AM_PREPARE_LEAST_CLIENT : GEX_FLAG_AM_PREPARE_LEAST_ALLOC;
  const size_t limit = style & IS_LONG ? MIN(gex_AM_MaxRequestLong(world, next, NULL, flags, 2),
                                             gex_AM_MaxReplyLong(world, next, NULL, flags, 2))
                                       : MIN(gex_AM_MaxRequestMedium(world, next, NULL, flags, 2),
                                             gex_AM_MaxReplyMedium(world, next, NULL, flags, 2));
  CHECK(limit >= 512);
  return MIN(limit, 200000);
}

CASE(negotiated, every_style) {
  for (int style = 0; style < STYLES; style++) {
    exchange(style, 1, 1);
    exchange(style, 500, 500);
    exchange(style, limit_of(style), limit_of(style));
    exchange(style, limit_of(style), 17);
  }
}

CASE(negotiated, cancelling_frees_the_buffer) {
  for (int i = 0; i < 3000; i++) CHECK_OK(cancel_request(prepare_request(i & IS_LONG, NULL, 512, NULL), i & IS_LONG));
  exchange(0, 512, 512);
}
