//! The variables that libfabric and its providers read. They take these settings in no other way.

use gasnet_base::settings::given;
use gasnet_core::conduit::RankInfo;

/// In hardware mode, unexpected messages use up the adapter's list entries, which aborts or hangs the job. Early
/// rendezvous keeps their data at the sender.
const CXI_MATCHING: [(&str, &str); 3] =
    [("FI_CXI_RX_MATCH_MODE", "hybrid"), ("FI_CXI_RDZV_THRESHOLD", "256"), ("FI_CXI_RDZV_GET_MIN", "256")];

const CACHE_LIMITS: [&str; 2] = ["FI_MR_CACHE_MAX_SIZE", "FI_MR_CACHE_MAX_COUNT"];

/// Whether the host has a device of a class in sysfs.
pub(crate) fn has_devices(class: &str) -> bool {
    std::fs::read_dir(format!("/sys/class/{class}")).is_ok_and(|mut devices| devices.next().is_some())
}

/// Sets what the user has not. `named` lists the providers that the user asked for, if any.
///
/// # Safety
/// As for [`crate::probe`].
pub(crate) unsafe fn prepare(rank_info: &RankInfo, set_universe: bool, named: &[&str]) {
    let mut defaults = defaults(rank_info.threaded, named);
    defaults.extend(set_universe.then(|| ("FI_UNIVERSE_SIZE".into(), rank_info.size.to_string())));
    // An empty limit asks for libfabric's own default, but libfabric would read it as 0 and turn the cache off.
    let emptied = CACHE_LIMITS.map(|name| (std::env::var_os(name).is_some() && given(name).is_none()).then_some(name));
    // SAFETY: the caller's promise.
    unsafe {
        for (name, value) in defaults.into_iter().filter(|(name, _)| given(name).is_none()) {
            std::env::set_var(name, value);
        }
        emptied.into_iter().flatten().for_each(|name| std::env::remove_var(name));
        // It would take blanks as part of a name.
        match given("FI_PROVIDER") {
            Some(list) => std::env::set_var("FI_PROVIDER", list.split_whitespace().collect::<String>()),
            None => std::env::remove_var("FI_PROVIDER"),
        }
    }
}

fn defaults(threaded: bool, named: &[&str]) -> Vec<(String, String)> {
    let may_use = |provider: &str, class| match named {
        [] => has_devices(class),
        _ => named.iter().any(|name| name.trim().eq_ignore_ascii_case(provider)),
    };
    // The default lets a peer's first message wait 10 ms for its connection.
    let mut fixed = vec![("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000")];
    // With this buffer a send that finds its socket full completes, and then waits for a poll that may never come.
    fixed.extend([("FI_TCP_STAGING_SBUF_SIZE", "0"), ("FI_NET_STAGING_SBUF_SIZE", "0")]);
    if given("FI_OFI_RXM_USE_SRX").is_none() {
        // Over tcp the default is 64 MiB of buffers. This is the default over verbs.
        fixed.push(("FI_OFI_RXM_MSG_RX_SIZE", "128"));
    }
    if threaded {
        // psm2 would bind all of the process's threads to one core.
        fixed.push(("HFI_NO_CPUAFFINITY", "1"));
    }
    if may_use("cxi", "cxi") || may_use("verbs", "infiniband") {
        // Both register through libfabric's cache, whose default is too small for a segment.
        fixed.extend(CACHE_LIMITS.map(|name| (name, "-1")));
    }
    if may_use("cxi", "cxi") {
        // The default since libfabric 2.2. It also sizes the adapter's event queue, which unexpected messages fill.
        fixed.push(("FI_CXI_DEFAULT_CQ_SIZE", "131072"));
        // The thresholds belong with the mode.
        let [(mode, hybrid), ..] = CXI_MATCHING;
        fixed.extend(CXI_MATCHING.into_iter().filter(|_| given(mode).is_none_or(|value| value == hybrid)));
    }
    // Where `net` is chosen in place of `tcp`, it keeps to the interface and the ports that the user allowed.
    let inherited = ["IFACE", "PORT_LOW_RANGE", "PORT_HIGH_RANGE"]
        .into_iter()
        .filter_map(|name| Some((format!("FI_NET_{name}"), given(&format!("FI_TCP_{name}"))?)));
    fixed.into_iter().map(|(name, value)| (name.into(), value.into())).chain(inherited).collect()
}

/// A warning about variables that were set before ours, and leave cxi open to a burst of messages.
pub(crate) fn cxi_conflict() -> Option<String> {
    let conflict = |(name, ours)| given(name).filter(|value| value != ours).map(|value| format!("{name}={value}"));
    let conflicts = Vec::from_iter(CXI_MATCHING.into_iter().filter_map(conflict)).join(" and ");
    let wanted = CXI_MATCHING.map(|(name, value)| format!("{name}={value}")).join(" ");
    let is_software = given(CXI_MATCHING[0].0).is_some_and(|mode| mode == "software");
    (!conflicts.is_empty() && !is_software).then(|| {
        format!(
            "with {conflicts}, many messages to a rank that is not polling can abort or hang the job. If MPI started \
             first it may have set that; export {wanted} before the launch"
        )
    })
}
