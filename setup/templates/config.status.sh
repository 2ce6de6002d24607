#!/bin/sh
# Replays the configuration of this build directory. Written by configure.
source=@SOURCE@
build=@BUILD@
export CARGO_TARGET_DIR=@TARGET@
case $1 in
  --action=build) program=$source/configure ;;
  *) program=$build/config.program ;;
esac
exec "$program" --srcdir="$source" --builddir="$build" @ARGUMENTS@ --action=substitute "$@"
