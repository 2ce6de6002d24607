/* Names the smp conduit as this program's default network. Part of gasnetex.h. */
#ifndef GASNETRS_CONDUIT_H
#define GASNETRS_CONDUIT_H

#define GASNET_CONDUIT_SMP 1
#define GASNET_CONDUIT_NAME SMP
#define GASNET_CONDUIT_NAME_STR "SMP"

#endif
