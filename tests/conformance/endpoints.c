/* Extra endpoints and segments on host memory, and the refusal of device memory. */
#include "harness.h"

enum { BYTES = 1 << 18 };

static gex_EP_t create_endpoint(void) {
  gex_EP_t created;
  CHECK_OK(gex_EP_Create(&created, client, GEX_EP_CAPABILITY_RMA, GEX_FLAG_HINT_ACCEL_AD));
  CHECK_EQUAL(gex_EP_QueryFlags(created), GEX_FLAG_HINT_ACCEL_AD);
  CHECK(gex_EP_QueryIndex(created) > 0 && gex_EP_QueryClient(created) == client && !gex_EP_QueryCData(created));
  CHECK(gex_EP_QuerySegment(created) == GEX_SEGMENT_INVALID);
  return created;
}

/* A null `memory` asks the library to allocate. */
static void use_extra_segment(char *memory) {
  gex_EP_t extra = create_endpoint();
  gex_Segment_t created;
  const gex_TM_t to_extra = gex_TM_Pair(endpoint, gex_EP_QueryIndex(extra)), from_extra = gex_TM_Pair(extra, 0);
  void *remote;
  uintptr_t bytes = 1;
  CHECK_OK(gex_EP_PublishBoundSegment(world, &extra, 1, 0));
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(to_extra, next, NULL, NULL, &bytes, 0));
  CHECK_EQUAL(bytes, 0);
  bytes = 1;
  CHECK(gex_Segment_QueryBound(to_extra, next, NULL, NULL, &bytes) && bytes == 1);
  barrier();

  CHECK_OK(gex_Segment_Create(&created, client, memory, BYTES, GEX_MK_HOST, 0));
  char *const mine = (char *)gex_Segment_QueryAddr(created);
  CHECK((!memory || mine == memory) && gex_Segment_QuerySize(created) == BYTES);
  CHECK_OK(gex_EP_BindSegment(extra, created, 0));
  CHECK(gex_EP_QuerySegment(extra) == created);
  CHECK_OK(gex_EP_PublishBoundSegment(world, &extra, 1, 0));
  gex_Event_Wait(gex_EP_QueryBoundSegmentNB(to_extra, next, &remote, NULL, &bytes, 0));
  CHECK_EQUAL(bytes, BYTES);

  char *data = filled(BYTES, me);
  gex_RMA_PutBlocking(to_extra, next, remote, data, BYTES, 0);
  gex_RMA_GetBlocking(to_extra, memset(data, 0, BYTES), next, remote, BYTES, 0);
  CHECK_BYTES(data, BYTES, me);
  barrier();
  CHECK_BYTES(mine, BYTES, previous);
  gex_Event_Wait(gex_RMA_PutNB(from_extra, previous, base[previous], mine, BYTES, GEX_EVENT_DEFER, 0));
  barrier();
  CHECK_BYTES(base[me], BYTES, me);
  free(data);
  gex_Segment_Destroy(created, 0);
}

CASE(endpoints, a_segment_of_the_librarys_memory) { use_extra_segment(NULL); }

CASE(endpoints, a_segment_of_unaligned_client_memory) {
  char *memory = filled(BYTES + 24, 0);
  use_extra_segment(memory + 24);
  free(memory);
}

static gex_EP_t addressed;
static counter_t inherited_runs, own_runs;

HANDLER(inherited, SHORT_REQUEST, 0, gex_Token_t token) {
  gex_Token_Info_t info;
  CHECK(gex_Token_Info(token, &info, GEX_TI_EP) & GEX_TI_EP && info.gex_ep == addressed);
  count_one(&inherited_runs);
}

static void own_handler(UNUSED gex_Token_t token) { count_one(&own_runs); }

CASE(endpoints, handlers_are_inherited_until_replaced) {
  CHECK_OK(gex_EP_Create(&addressed, client, GEX_EP_CAPABILITY_AM, 0));
  const gex_TM_t pair = gex_TM_Pair(endpoint, gex_EP_QueryIndex(addressed));
  barrier();
  gex_AM_RequestShort0(pair, next, inherited, 0);
  await_count(&inherited_runs, 1);

  gex_AM_Entry_t own = {inherited, (gex_AM_Fn_t)own_handler, SHORT_REQUEST, 0, NULL, NULL};
  CHECK_OK(gex_EP_RegisterHandlers(addressed, &own, 1));
  barrier();
  gex_AM_RequestShort0(pair, next, inherited, 0);
  await_count(&own_runs, 1);
}

CASE(endpoints, segments_come_and_go) {
  for (int round = 0; round < 50; round++) {
    gex_Segment_t created;
    CHECK_OK(gex_Segment_Create(&created, client, NULL, GASNET_PAGESIZE, GEX_MK_HOST, 0));
    CHECK(gex_Segment_QueryClient(created) == client && !gex_Segment_QueryCData(created));
    CHECK_EQUAL(gex_Segment_QueryFlags(created), 0);
    gex_Segment_SetCData(created, &created);
    memset(gex_Segment_QueryAddr(created), round, GASNET_PAGESIZE);
    gex_Segment_Destroy(created, 0);
  }
}

CASE(endpoints, device_kinds_are_refused) {
  static const gex_MK_Class_t classes[] = {GEX_MK_CLASS_CUDA_UVA, GEX_MK_CLASS_HIP, GEX_MK_CLASS_ZE};
  gex_System_SetVerboseErrors(0);
  for (size_t i = 0; i < COUNT(classes); i++) {
    gex_MK_Create_args_t arguments;
    gex_MK_t kind;
    memset(&arguments, 0, sizeof arguments);
    arguments.gex_class = classes[i];
    CHECK_EQUAL(gex_MK_Create(&kind, client, &arguments, 0), GASNET_ERR_BAD_ARG);
  }
  gex_System_SetVerboseErrors(1);
}

CASE(endpoints, running_out_is_an_error_code) {
  gex_EP_t last = endpoint, created;
  int status;
  gex_System_SetVerboseErrors(0);
  while ((status = gex_EP_Create(&created, client, GEX_EP_CAPABILITY_RMA, 0)) == GASNET_OK) last = created;
  gex_System_SetVerboseErrors(1);
  CHECK_EQUAL(status, GASNET_ERR_RESOURCE);
  CHECK_EQUAL(gex_EP_QueryIndex(last), GASNET_MAXEPS - 1);
}
