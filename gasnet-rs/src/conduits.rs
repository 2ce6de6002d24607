//! The conduits of this build. A new conduit gets a line in [`CONDUITS`].

use gasnet_base::settings::general::{CONDUIT, ConduitName};
use gasnet_base::settings::{Group, Value};
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, Probe, RankInfo, Survey};

struct Conduit {
    name: ConduitName,
    /// `None` for shared memory alone.
    probe: Option<Probe>,
    survey: Option<unsafe fn(&RankInfo) -> Survey>,
    settings: Option<&'static Group>,
    /// A malformed setting is refused only when its conduit starts.
    max_medium: fn() -> usize,
}

static CONDUITS: &[Conduit] = &[
    #[cfg(feature = "smp")]
    Conduit { name: ConduitName::Smp, probe: None, survey: None, settings: None, max_medium: || DEFAULT_MAX_MEDIUM },
    #[cfg(feature = "ibv")]
    Conduit {
        name: ConduitName::Ibv,
        probe: Some(ibv_conduit::probe),
        survey: Some(ibv_conduit::survey),
        settings: Some(&ibv_conduit::settings::GROUP),
        max_medium: || ibv_conduit::settings::IBV_MAX_MEDIUM.read().map_or(DEFAULT_MAX_MEDIUM, |limit| limit.0),
    },
    #[cfg(feature = "ofi")]
    Conduit {
        name: ConduitName::Ofi,
        probe: Some(ofi_conduit::probe),
        survey: Some(ofi_conduit::survey),
        settings: Some(&ofi_conduit::settings::GROUP),
        max_medium: || ofi_conduit::settings::OFI_MAX_MEDIUM.read().map_or(DEFAULT_MAX_MEDIUM, |limit| limit.0),
    },
    #[cfg(feature = "udp")]
    Conduit {
        name: ConduitName::Udp,
        probe: Some(tcp_conduit::probe),
        survey: Some(tcp_conduit::survey),
        settings: Some(&tcp_conduit::settings::GROUP),
        max_medium: || DEFAULT_MAX_MEDIUM,
    },
    #[cfg(all(feature = "mock-conduit", not(feature = "ofi")))]
    Conduit {
        name: ConduitName::Ofi,
        probe: Some(gasnet_mock_conduit::probe),
        survey: None,
        settings: None,
        max_medium: || gasnet_mock_conduit::MAX_MEDIUM,
    },
];

fn is_automatic(name: ConduitName) -> bool {
    matches!(name, ConduitName::Auto | ConduitName::Mpi | ConduitName::Ucx)
}

pub(crate) fn built_names() -> String {
    Vec::from_iter(CONDUITS.iter().map(|conduit| conduit.name.word())).join(", ")
}

/// The conduit that `GASNET_CONDUIT` names, if this build has it. Clients' build scripts use the variable too, and
/// leave values such as `ofi-slingshot11` and `aries` in it.
pub fn requested_conduit() -> Option<ConduitName> {
    let name = ConduitName::parse(CONDUIT.info.text().split('-').next()?)?;
    (is_automatic(name) || CONDUITS.iter().any(|conduit| conduit.name == name)).then_some(name)
}

pub(crate) fn probe_for(name: ConduitName) -> Result<Option<Probe>> {
    if is_automatic(name) {
        return Ok(crate::auto::probe_if_any());
    }
    CONDUITS.iter().find(|conduit| conduit.name == name).map(|conduit| conduit.probe).ok_or_else(|| {
        let wanted = name.word();
        Error::setting(format!(
            "this build of the library has no {wanted} conduit; set GASNET_CONDUIT to one that it has ({}), or \
             configure it with --enable-{wanted}",
            built_names()
        ))
    })
}

/// Each conduit of this build, with what its network offers on this host.
///
/// # Safety
/// No other thread uses the environment meanwhile.
pub unsafe fn surveys(rank_info: &RankInfo) -> Vec<(ConduitName, Option<Survey>)> {
    // SAFETY: the caller's promise.
    CONDUITS.iter().map(|conduit| (conduit.name, conduit.survey.map(|survey| unsafe { survey(rank_info) }))).collect()
}

/// The same for one conduit, if it has a network of its own.
///
/// # Safety
/// As for [`surveys`].
pub(crate) unsafe fn survey(name: ConduitName, rank_info: &RankInfo) -> Option<Survey> {
    // SAFETY: the caller's promise.
    CONDUITS.iter().find(|conduit| conduit.name == name)?.survey.map(|survey| unsafe { survey(rank_info) })
}

/// A Medium limit that holds whichever conduit init will choose.
pub fn least_max_medium() -> usize {
    CONDUITS.iter().map(|conduit| (conduit.max_medium)()).fold(DEFAULT_MAX_MEDIUM, usize::min)
}

/// Every setting of this build. `extra` are those of the API above this crate.
pub fn setting_groups(extra: &[&'static Group]) -> Vec<&'static Group> {
    let first = [&gasnet_base::settings::general::GROUP, &gasnet_launch::settings::GROUP];
    let conduits = CONDUITS.iter().filter_map(|conduit| conduit.settings);
    first.iter().chain(extra).copied().chain([&gasnet_base::trace::settings::GROUP]).chain(conduits).collect()
}

/// The cargo features of this build, besides its conduits.
pub fn features() -> Vec<&'static str> {
    macro_rules! enabled {
        ($($name:literal),*) => { vec![$(#[cfg(feature = $name)] $name),*] };
    }
    enabled![
        "debug",
        "trace",
        "stats",
        "ibv-multirail",
        "ibv-odp",
        "ibv-rcv-thread",
        "ibv-snd-thread",
        "ibv-conn-thread"
    ]
}
