/* Names the ibv conduit as this program's default network. Part of gasnetex.h. */
#ifndef GASNETRS_CONDUIT_H
#define GASNETRS_CONDUIT_H

#define GASNET_CONDUIT_IBV 1
#define GASNET_CONDUIT_NAME IBV
#define GASNET_CONDUIT_NAME_STR "IBV"

#endif
