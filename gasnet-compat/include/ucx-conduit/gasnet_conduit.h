/* Names the ucx conduit: this program takes the best network that all its hosts have. Part of gasnetex.h. */
#ifndef GASNETRS_CONDUIT_H
#define GASNETRS_CONDUIT_H

#define GASNET_CONDUIT_UCX 1
#define GASNET_CONDUIT_NAME UCX
#define GASNET_CONDUIT_NAME_STR "UCX"

#endif
