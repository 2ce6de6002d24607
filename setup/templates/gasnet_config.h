/* The choices of one build of gasnet-rs. Written by configure. */
#ifndef GASNETRS_CONFIG_H
#define GASNETRS_CONFIG_H

/* The library serves every segment mode, so a client may define another. */
#if !defined(GASNET_SEGMENT_FAST) && !defined(GASNET_SEGMENT_LARGE) && !defined(GASNET_SEGMENT_EVERYTHING)
#define GASNET_SEGMENT_@SEGMENT@ 1
#endif

#define GASNET_@DEBUG@ 1
#@TRACE@
#@STATS@
#define GASNET_PSHM @PSHM@

/* Clients' builds search this file's text for these. */
#define GASNET_RELEASE_VERSION_MAJOR 2025
#define GASNET_RELEASE_VERSION_MINOR 8
#define GASNET_RELEASE_VERSION_PATCH 0
#define GASNETI_RELEASE_VERSION 2025.8.0
#define GASNETI_SPEC_VERSION_MAJOR 1
#define GASNETI_SPEC_VERSION_MINOR 8
#define GASNETI_TOOLS_SPEC_VERSION_MAJOR 1
#define GASNETI_TOOLS_SPEC_VERSION_MINOR 20
#define GASNETI_EX_SPEC_VERSION_MAJOR 0
#define GASNETI_EX_SPEC_VERSION_MINOR 19
#define GASNETI_CONDUITS "@CONDUITS@"
#define GASNETI_CONFIGURE_ARGS "@ARGUMENTS@"
#define GASNETI_BUILD_ID "@BUILD_ID@"

#endif
