/* Names the udp conduit, whose wire is TCP, as this program's default network. Part of gasnetex.h. */
#ifndef GASNETRS_CONDUIT_H
#define GASNETRS_CONDUIT_H

#define GASNET_CONDUIT_UDP 1
#define GASNET_CONDUIT_NAME UDP
#define GASNET_CONDUIT_NAME_STR "UDP"

#endif
