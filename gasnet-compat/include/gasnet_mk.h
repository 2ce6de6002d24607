/* Memory kinds. Only host memory is supported: gex_MK_Create refuses every class. */
#ifndef _GASNET_MK_H
#define _GASNET_MK_H

#include "gasnetex.h"

GASNETT_BEGIN_EXTERNC

typedef enum { GEX_MK_CLASS_HOST, GEX_MK_CLASS_CUDA_UVA, GEX_MK_CLASS_HIP, GEX_MK_CLASS_ZE } gex_MK_Class_t;

typedef struct {
  uint64_t gex_flags;
  gex_MK_Class_t gex_class;
  union {
    struct {
      int gex_CUdevice;
    } gex_class_cuda_uva;
    struct {
      int gex_hipDevice;
    } gex_class_hip;
    struct {
      void *gex_zeDevice;
      void *gex_zeContext;
      uint32_t gex_zeMemoryOrdinal;
    } gex_class_ze;
  } gex_args;
} gex_MK_Create_args_t;

int gex_MK_Create(gex_MK_t *_kind, gex_Client_t _client, const gex_MK_Create_args_t *_description, gex_Flags_t _flags);
void gex_MK_Destroy(gex_MK_t _kind, gex_Flags_t _flags);

GASNETT_END_EXTERNC

#endif
