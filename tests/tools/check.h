#include <gasnet_tools.h>

#define CHECK(condition) ((condition) ? (void)0 : gasnett_fatalerror("not so: %s", #condition))
