#!/bin/bash
# gasnetcc and gasnetcxx: the compiler, with the flags for gasnet-rs. Written by configure.
prefix=@PREFIX@ conduit=@CONDUIT@ conduits=@CONDUITS@ mode=@MODE@ modes=@MODES@
optimize=@OPTIMIZE@ cppflags=@CPPFLAGS@ ldflags=@LDFLAGS@ libs=@LIBS@ run_path=@RUN_PATH@
name=${0##*/}
case $name in
  gasnetcxx) compiler=@CXX@ flags=@CXXFLAGS@ ;;
  *) compiler=@CC@ flags=@CFLAGS@ ;;
esac

usage() {
  cat <<USAGE
Usage: $name [--conduit=NAME] [--threads=MODE] [--show] COMPILER-ARGUMENTS...
  --conduit=NAME  one of: $conduits (default $conduit)
  --threads=MODE  one of: $modes (default $mode)
  --show          print the command instead of running it
USAGE
}

require() { # OPTION VALUE ALLOWED
  [[ $2 != *' '* && " $3 " == *" $2 "* ]] || { echo "$name: $1=$2 is not in this install; use one of: $3" >&2; exit 2; }
}

[ $# -gt 0 ] || { usage >&2; exit 2; }
given=() link=1 show=''
for argument; do
  case $argument in
    --conduit=*) conduit=${argument#*=} ;;
    --threads=*) mode=${argument#*=} ;;
    --show | -show | --showme | -showme) show=1 ;;
    --help) usage; exit ;;
    -c | -S | -E | -M | -MM | -fsyntax-only) link=''; given+=("$argument") ;;
    *) given+=("$argument") ;;
  esac
done
conduit=${conduit,,} mode=${mode,,}
require --conduit "$conduit" "$conduits"
require --threads "$mode" "$modes"

# Configured flags are shell words, as they are in a makefile.
command=()
add_words() { eval "command+=($*)"; }
add_words "$compiler $optimize $flags $cppflags"
command+=(-D_GNU_SOURCE=1 "-DGASNET_${mode^^}" "-I$prefix/include" "-I$prefix/include/$conduit-conduit")
[ "$mode" = seq ] || command+=(-D_REENTRANT)
command+=("${given[@]}")
# With `-v` alone the compiler only names itself, unless it is given libraries.
if [ -n "$link" ] && [ "${given[*]}" != -v ]; then
  [ -z "$run_path" ] || command+=(-Xlinker "-rpath=$prefix/lib" -Xlinker --enable-new-dtags)
  command+=("-L$prefix/lib" "-lgasnet-$conduit-$mode")
  add_words "$ldflags $libs"
fi
[ -z "$show" ] || { line=$(printf '%q ' "${command[@]}"); echo "${line% }"; exit; }
exec "${command[@]}"
