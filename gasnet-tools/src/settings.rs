//! The settings for debugging and resource limits.

use gasnet_base::settings::{Ranks, Signal};

gasnet_base::settings! {
    title: "Debugging and limits";
    without_effect: [
        MALLOCFILE, MALLOCNODES, MALLOC_CLOBBER, MALLOC_CLOBBERVAL, MALLOC_EXTRACHECK, MALLOC_INIT, MALLOC_INITVAL,
        MALLOC_LEAKALL, MALLOC_SCANFREED, SD_INIT, SD_INITLEN, SD_INITVAL, TSC_RATE,
        TSC_RATE_HARD_TOLERANCE, TSC_RATE_TOLERANCE, TSC_VERBOSE,
    ];
    FREEZE: bool = "0", "Wait for a debugger during init.";
    FREEZE_ON_ERROR: bool = "0", "Wait for a debugger on a fatal error or signal.";
    FREEZE_SIGNAL: Option<Signal> = "", "Wait for a debugger on this signal.", else Signal::ignore_unknown;
    BACKTRACE: bool = "0", "Print the stack on a fatal error or signal.";
    BACKTRACE_NODES: Ranks = "*", "The ranks that `GASNET_BACKTRACE` applies to.";
    BACKTRACE_SIGNAL: Option<Signal> = "", "Print the stack on this signal, and carry on.", else Signal::ignore_unknown;
    BACKTRACE_TYPE: String = "", "Ways to print the stack, tried in order. Unset means the client's own, GDB, EXECINFO.";
    BACKTRACE_MT: bool = "1", "Have GDB print every thread's stack.";
    MAXIMIZE_RLIMIT_AS: bool = "1", "Let `gasnett_maximize_rlimits` raise the limit on address space.";
    MAXIMIZE_RLIMIT_CPU: bool = "1", "Let `gasnett_maximize_rlimits` raise the limit on processor time.";
    MAXIMIZE_RLIMIT_DATA: bool = "1", "Let `gasnett_maximize_rlimits` raise the limit on data.";
    MAXIMIZE_RLIMIT_RSS: bool = "1", "Let `gasnett_maximize_rlimits` raise the limit on resident memory.";
    MAXIMIZE_RLIMIT_STACK: bool = "1", "Let `gasnett_maximize_rlimits` raise the limit on the stack.";
}
