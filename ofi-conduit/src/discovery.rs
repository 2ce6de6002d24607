//! Choosing a provider and a device, and saying why the others were passed over.

use std::collections::HashSet;

use gasnet_base::settings::given;
use gasnet_base::settings::locality::Binding;
use gasnet_base::settings::per_rank::{self, Chosen, Property};
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Candidate, RankInfo, Survey};

use crate::environment;
use crate::fabric::{Extra, FiInfo, Library, Requirements};
use crate::providers::{self, AtomicSupport, Quirks};
use crate::settings::{self, Atomics};

/// The provider and device to open.
pub(crate) struct ProviderChoice {
    pub info: FiInfo,
    pub quirks: &'static Quirks,
    /// Those that `info` has.
    pub extras: Vec<Extra>,
}

pub(crate) struct Discovery {
    library: &'static Library,
    /// `FI_PROVIDER`, which libfabric applies itself.
    filter: Option<String>,
    provider: Option<String>,
    device: Chosen<Option<String>>,
    /// What `GASNET_OFI_DEVICE_TYPE` names.
    numbering: Property,
    rank_info: RankInfo,
    binding: Binding,
    largest_packet: usize,
    atomics: Atomics,
    /// Best first.
    infos: Vec<FiInfo>,
}

impl Discovery {
    /// # Safety
    /// As for [`crate::probe`].
    pub(crate) unsafe fn new(rank_info: &RankInfo) -> Result<Self> {
        let device = per_rank::read(&settings::OFI_DEVICE, &settings::OFI_DEVICE_TYPE, rank_info)?;
        let (largest_packet, atomics) = (settings::max_message()?, settings::OFI_ATOMICS.read()?);
        let set_universe = settings::OFI_SET_UNIVERSE_SIZE.read()?;
        let filter = given("FI_PROVIDER").map(|list| list.split_whitespace().collect());
        // A colon may stand for the semicolon, which shells would take.
        let provider = Some(settings::OFI_PROVIDER.read()?.to_ascii_lowercase().replace(':', ";"));
        let provider = provider.filter(|name| filter.is_none() && !matches!(name.as_str(), "generic" | "auto" | ""));
        let wanted = Vec::from_iter(named(&filter, &provider));
        // SAFETY: the caller's promise.
        let library = Library::load(|| unsafe { environment::prepare(rank_info, set_universe, &wanted) })?;
        let mut infos = FiInfo::find(library, None, Requirements::Everything, &[]);
        infos.sort_by_key(|info| providers::look_up(&info.provider()).0);
        let (rank_info, binding, numbering) =
            (*rank_info, Binding::current()?, settings::OFI_DEVICE_TYPE.read()?.property);
        Ok(Self { library, filter, provider, device, numbering, rank_info, binding, largest_packet, atomics, infos })
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        named(&self.filter, &self.provider)
    }

    /// Why a result of `fi_getinfo` cannot be used.
    fn rejection(&self, info: &FiInfo) -> Option<String> {
        let name = info.provider();
        let (quirks, core) = (providers::look_up(&name).1, core_provider(&name));
        let named = self.named().any(|wanted| wanted.eq_ignore_ascii_case(core));
        if info.fabric() == "efa-direct" {
            Some("is refused: efa-direct cannot send a message larger than a network packet".into())
        } else if let Some((version, why)) = quirks.since.filter(|since| self.library.version() < since.0) {
            Some(format!("is refused before {version}: {why}"))
        } else if let Some(wanted) = self.provider.as_ref().filter(|wanted| **wanted != name && *wanted != core) {
            Some(format!("is not GASNET_OFI_PROVIDER={wanted}"))
        } else if let Some(why) = quirks.only_by_name.filter(|_| !named) {
            Some(format!("is used only if FI_PROVIDER names it: {why}"))
        } else if self.device.value.as_ref().is_some_and(|wanted| !wanted.eq_ignore_ascii_case(&info.device())) {
            Some(format!("is not {}={}", self.device.variable, self.device.text))
        } else if info.max_message() < self.largest_packet {
            let (most, needed) = (info.max_message(), self.largest_packet);
            Some(format!("sends at most {most} bytes where {needed} are needed; lower GASNET_OFI_MAX_MEDIUM"))
        } else {
            (info.key_size() > 8).then(|| format!("has keys of {} bytes, and 8 is the most", info.key_size()))
        }
    }

    fn best(&self) -> Option<usize> {
        let mut usable = self.infos.iter().enumerate().filter(|(_, info)| self.rejection(info).is_none()).peekable();
        let &(index, first) = usable.peek()?;
        let quirks = providers::look_up(&first.provider()).1;
        let spreads = match self.numbering {
            Property::None => false,
            Property::Auto => quirks.is_hardware,
            _ => quirks.devices_share_fabric,
        };
        let mut seen = HashSet::new();
        let adapters = usable.filter(|(_, info)| on_same_network(info, first) && seen.insert(info.device()));
        Some(if spreads { self.own_adapter(adapters.collect()) } else { index })
    }

    /// The host's ranks take turns among the adapters that are nearest to them.
    fn own_adapter(&self, mut adapters: Vec<(usize, &FiInfo)>) -> usize {
        let (host_rank, all) = (self.rank_info.host_rank as usize, adapters.len());
        let is_near = |info: &FiInfo| info.pci_folder().and_then(|folder| self.binding.is_near(&folder)) != Some(false);
        for is_better in [&|info: &FiInfo| !info.is_link_down(), &is_near as &dyn Fn(&FiInfo) -> bool] {
            if adapters.iter().any(|(_, info)| is_better(info)) {
                adapters.retain(|(_, info)| is_better(info));
            }
        }
        // Each round starts one further, or ranks that alternate between sockets would all take their socket's first.
        adapters[(host_rank + host_rank / all) % adapters.len()].0
    }

    pub(crate) fn choose(mut self) -> Result<ProviderChoice> {
        let Some(best) = self.best() else { return Err(self.no_match_error()) };
        let plain = self.infos.swap_remove(best);
        let name = plain.provider();
        let quirks = providers::look_up(&name).1;
        let atomics = matches!(
            (self.atomics, quirks.atomics),
            (Atomics::Auto | Atomics::Native, AtomicSupport::Hardware) | (Atomics::Native, AtomicSupport::Software)
        );
        // Some providers have one or another but not both, so the most valuable come first.
        let wishes = [
            (Extra::Atomics, atomics),
            (Extra::Ordered, quirks.one_stream),
            (Extra::MultiReceive, quirks.multi_receive),
            (Extra::LocalAndRemote, quirks.is_hardware),
            (Extra::NoLocalKeys, quirks.caches_registrations),
            (Extra::UnmappedRegions, self.rank_info.exposes_address_space && plain.registers_only_mapped_memory()),
        ];
        let mut choice = ProviderChoice { info: plain, quirks, extras: Vec::new() };
        for (extra, _) in wishes.into_iter().filter(|wish| wish.1) {
            let extras = [&choice.extras[..], &[extra]].concat();
            let infos = FiInfo::find(self.library, Some(&name), Requirements::Everything, &extras);
            let is_same = |info: &FiInfo| on_same_network(info, &choice.info) && info.device() == choice.info.device();
            if let Some(info) = infos.into_iter().find(is_same) {
                choice = ProviderChoice { info, quirks, extras };
            }
        }
        Ok(choice)
    }

    fn no_match_error(&self) -> Error {
        let requested = [
            self.filter.as_ref().map(|list| format!("FI_PROVIDER={list}")),
            self.provider.as_ref().map(|name| format!("GASNET_OFI_PROVIDER={name}")),
            self.device.value.as_ref().map(|name| format!("{}={name}", self.device.variable)),
        ];
        let requested = requested.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        if requested.is_empty() {
            let cure = "install a libfabric with a provider for this network";
            Error::unavailable(format!("no provider can be used; {cure}. {}", self.listing()))
        } else {
            Error::setting(format!(
                "no provider and device match {requested}; change or unset that. {}",
                self.listing()
            ))
        }
    }

    /// What a provider with no result lacks.
    fn lack(&self, provider: &str) -> String {
        let listed = |list: &str| list.split([',', ';']).any(|name| name.eq_ignore_ascii_case(provider));
        if let Some(list) = &self.filter
            && list.strip_prefix('^').map_or_else(|| !listed(list), listed)
        {
            return format!("is left out by FI_PROVIDER={list}");
        }
        let steps = [
            (Requirements::Device, "finds no device on this host"),
            (Requirements::ReliableEndpoint, "lacks reliable unconnected endpoints (FI_EP_RDM)"),
            (Requirements::MessagesAndRma, "lacks messages or RMA (FI_MSG, FI_RMA)"),
            (Requirements::DeliveryComplete, "cannot tell when a put has arrived (FI_DELIVERY_COMPLETE)"),
        ];
        let unmet = steps.iter().find(|(needs, _)| FiInfo::find(self.library, Some(provider), *needs, &[]).is_empty());
        unmet.map_or("demands a mode that this conduit lacks, such as FI_MSG_PREFIX or FI_MR_RAW", |step| step.1).into()
    }

    pub(crate) fn survey(&self) -> Survey {
        let best = self.best();
        let mut candidates: Vec<Candidate> = Vec::new();
        for (index, info) in self.infos.iter().enumerate() {
            let (name, chosen) = (format!("{} on {}", info.provider(), info.device()), best == Some(index));
            let rank = if chosen { "is the best that can be used" } else { "could be used, but is not the best" };
            // A device has a result for each of its addresses.
            candidates.retain(|earlier| !chosen || earlier.name != name);
            if candidates.iter().all(|earlier| earlier.name != name) {
                let details = vec![
                    ("fabric", info.fabric()),
                    ("registration modes", info.registration_modes()),
                    ("inject size", info.inject_size().to_string()),
                    ("queue depth", info.transmit_depth().to_string()),
                ];
                candidates.push(Candidate {
                    name,
                    chosen,
                    reason: self.rejection(info).unwrap_or(rank.into()),
                    details,
                });
            }
        }
        let has_info = |name: &str| self.infos.iter().any(|info| core_provider(&info.provider()) == name);
        // Names that start with `ofi_` or `off_` are layers over other providers.
        let is_layer = |name: &str| name.starts_with("ofi_") || name.starts_with("off_");
        let built_in = FiInfo::providers(self.library);
        let without_info = built_in.iter().filter(|name| !has_info(name)).map(|name| (name.as_str(), self.lack(name)));
        let absent = self.named().filter(|name| !built_in.iter().any(|built| built.eq_ignore_ascii_case(name)));
        for (name, reason) in absent.map(|name| (name, "is not built into it".into())).chain(without_info) {
            if !is_layer(name) {
                candidates.push(Candidate { name: name.into(), chosen: false, reason, details: Vec::new() });
            }
        }
        Survey { library: self.library.version().to_string(), candidates }
    }

    pub(crate) fn listing(&self) -> String {
        let Survey { library, candidates } = self.survey();
        let lines: String = candidates.iter().map(|one| format!("\n  {} {}", one.name, one.reason)).collect();
        format!("{library} has, by fi_getinfo:{}", if lines.is_empty() { " no providers" } else { &lines })
    }
}

fn on_same_network(one: &FiInfo, other: &FiInfo) -> bool {
    [FiInfo::provider, FiInfo::fabric, FiInfo::protocol].iter().all(|part| part(one) == part(other))
}

/// `tcp` for `tcp;ofi_rxm`.
fn core_provider(name: &str) -> &str {
    name.split_once(';').map_or(name, |(core, _)| core)
}

/// The providers that the user asked for.
fn named<'a>(filter: &'a Option<String>, provider: &'a Option<String>) -> impl Iterator<Item = &'a str> {
    let list = filter.iter().filter(|list| !list.starts_with('^')).chain(provider);
    list.flat_map(|list| list.split(',')).map(core_provider)
}
