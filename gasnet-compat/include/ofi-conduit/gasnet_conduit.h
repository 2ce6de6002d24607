/* Names the ofi conduit as this program's default network. Part of gasnetex.h. */
#ifndef GASNETRS_CONDUIT_H
#define GASNETRS_CONDUIT_H

#define GASNET_CONDUIT_OFI 1
#define GASNET_CONDUIT_NAME OFI
#define GASNET_CONDUIT_NAME_STR "OFI"

#endif
