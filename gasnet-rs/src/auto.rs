//! The best network that all of a job's hosts have. A job that needs no network loads no library for this.

use std::sync::OnceLock;

use gasnet_base::bootstrap::{Bootstrap, all_gather_if_unequal};
use gasnet_base::settings::general::ConduitName;
use gasnet_base::{Error, ErrorKind, Result};
use gasnet_core::conduit::{Adapter, HostNames, Network, Probe, RankInfo};

/// A [`Probe`] that also names its network, since two of libfabric's providers cannot talk to each other.
type NamingProbe = unsafe fn(&RankInfo) -> Result<(Box<dyn Adapter>, &'static str)>;

/// The conduit that was taken.
pub(crate) static CHOSEN: OnceLock<ConduitName> = OnceLock::new();

/// Best first. Our own TCP comes before libfabric's.
static NETWORKS: &[(ConduitName, NamingProbe)] = &[
    #[cfg(feature = "ibv")]
    (ConduitName::Ibv, |rank_info| Ok((ibv_conduit::probe(rank_info)?, "ibv"))),
    #[cfg(feature = "ofi")]
    (ConduitName::Ofi, ofi_conduit::probe_hardware),
    #[cfg(feature = "udp")]
    (ConduitName::Udp, |rank_info| Ok((tcp_conduit::probe(rank_info)?, "TCP"))),
    #[cfg(feature = "ofi")]
    // SAFETY: the promise that a `NamingProbe` is given.
    (ConduitName::Ofi, |rank_info| Ok((unsafe { ofi_conduit::probe(rank_info) }?, "libfabric"))),
];

/// `None` in a build with shared memory alone. The promise that a [`Probe`] is given must last until `connect` returns.
pub(crate) fn probe_if_any() -> Option<Probe> {
    let probe: Probe = |&rank_info| Ok(Box::new(AutoAdapter { rank_info, networks: NETWORKS }));
    (!NETWORKS.is_empty()).then_some(probe)
}

struct AutoAdapter {
    rank_info: RankInfo,
    networks: &'static [(ConduitName, NamingProbe)],
}

impl Adapter for AutoAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let mut findings = Vec::new();
        for &(conduit, probe) in self.networks {
            // SAFETY: `start_job` keeps other threads from the environment until the job has started.
            let found = match unsafe { probe(&self.rank_info) } {
                Err(error) if error.kind == ErrorKind::Setting => return Err(error),
                found => found,
            };
            let mine = found.as_ref().map_or("", |found| found.1).as_bytes();
            let dissenter = all_gather_if_unequal(bootstrap, mine)?.and_then(|all| all.first_unlike(bootstrap.rank()));
            findings.push(match (found, dissenter) {
                (Ok((adapter, _)), None) => {
                    let _ = CHOSEN.set(conduit);
                    return adapter.connect(bootstrap, host_names);
                }
                (Ok((_, name)), Some(rank)) => format!("rank {rank} on {} lacks {name}", &host_names[rank]),
                (Err(error), _) => error.text,
            });
        }
        Err(Error::unavailable(format!(
            "no network works on every host; configure the library with --enable-udp, which needs only TCP. {}",
            findings.join(". ")
        )))
    }
}

#[cfg(test)]
mod tests {
    use gasnet_conduit_suite::run_ranks;

    use super::*;

    /// A test double, whose `connect` fails with its name.
    struct Named(&'static str);

    impl Adapter for Named {
        fn connect(self: Box<Self>, _: &dyn Bootstrap, _: HostNames) -> Result<Box<dyn Network>> {
            Err(Error::failed(self.0))
        }
    }

    fn found(name: &'static str) -> Result<(Box<dyn Adapter>, &'static str)> {
        Ok((Box::new(Named(name)), name))
    }

    const ON_RANK_0: NamingProbe = |info| if info.rank == 0 { found("rare") } else { Err(Error::unavailable("none")) };
    const DIFFERING: NamingProbe = |info| found(["one", "another"][info.rank as usize]);

    fn outcomes(probes: &[NamingProbe]) -> Vec<String> {
        let networks = &*Vec::from_iter(probes.iter().map(|&probe| (ConduitName::Udp, probe))).leak();
        run_ranks(2, |bootstrap| {
            let adapter = Box::new(AutoAdapter { rank_info: bootstrap.rank_info(), networks });
            adapter.connect(&bootstrap, bootstrap.host_names()).err().expect("the doubles never connect").text
        })
    }

    #[test]
    fn every_rank_takes_the_first_network_that_all_have() {
        assert_eq!(outcomes(&[ON_RANK_0, DIFFERING, |_| found("common"), |_| found("worse")]), ["common"; 2]);
        assert!(outcomes(&[ON_RANK_0])[0].ends_with("rank 1 on localhost lacks rare"));
    }

    #[test]
    fn a_wrong_setting_is_not_passed_over() {
        assert_eq!(outcomes(&[|_| Err(Error::setting("no such port")), |_| found("common")]), ["no such port"; 2]);
    }
}
