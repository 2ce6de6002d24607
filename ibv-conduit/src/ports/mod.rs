//! Which of a host's ports a process uses, and why.

mod port;

use gasnet_base::settings::PortFilter;
use gasnet_base::settings::locality::Binding;
use gasnet_base::settings::per_rank::{self, Chosen, Property};
use gasnet_base::{Error, Result, warn};
use gasnet_core::conduit::{Candidate, RankInfo, Survey};

use port::PortOptions;
pub(crate) use port::{FULL_MEMBER, Port, describe_keys, min_over_ports};

use crate::MAX_RAILS;
use crate::settings::*;
use crate::verbs::{Library, ListedDevice};

const UNNAMED_RAILS: usize = 2;

struct PortEntry {
    name: String,
    port: Option<Port>,
    near: bool,
    /// Why it is left out. The first reason stands.
    refusal: Option<String>,
}

impl PortEntry {
    fn new(name: String, near: bool, port: Result<Port, String>) -> Self {
        Self { name, near, refusal: port.as_ref().err().cloned(), port: port.ok() }
    }

    fn is_ethernet(&self) -> bool {
        self.port.as_ref().is_some_and(Port::is_ethernet)
    }
}

/// Every port of the host.
pub(crate) struct PortList {
    entries: Vec<PortEntry>,
    filter: Chosen<PortFilter>,
    /// A warning about ports that the user named and does not get.
    surplus: Option<String>,
}

impl PortList {
    pub(crate) fn take(rank_info: &RankInfo) -> Result<Self> {
        let filter = per_rank::read(&IBV_PORTS, &IBV_PORTS_TYPE, rank_info)?;
        let options = PortOptions {
            partition: IBV_PKEY.read()?,
            gid_index: IBV_GID_INDEX.read()?.map(|index| index.0 as u8),
            relaxed_ordering: IBV_RELAXED_ORDERING.read()?,
        };
        let binding = Binding::current()?;
        let examine = |devices: &[ListedDevice<'_>]| {
            devices.iter().flat_map(|device| entries_of(device, &binding, options, &filter)).collect()
        };
        // The list fails where the kernel has no RDMA support, which is one way to have no adapter.
        let entries = Library::context()?.with_devices(examine).unwrap_or_default();
        let mut port_list = Self { entries, filter, surplus: None };
        port_list.narrow(rank_info)?;
        Ok(port_list)
    }

    fn narrow(&mut self, rank_info: &RankInfo) -> Result<()> {
        let (named, automatic) = (!self.filter.value.is_empty(), IBV_PORTS_TYPE.read()?.property == Property::Auto);
        if !named {
            self.prefer(|entry| !entry.is_ethernet(), "it is Ethernet, and there is InfiniBand");
        }
        if !named || automatic {
            self.prefer(|entry| entry.near, "other ports are nearer to this process's CPUs");
        }
        let (most, cause) = rail_cap(named)?;
        let count = self.remaining().count();
        for (index, entry) in self.remaining().enumerate() {
            if automatic && index != rank_info.host_rank as usize % count {
                entry.refusal = Some("GASNET_IBV_PORTS_TYPE=Auto gives it to other processes".into());
            } else if !automatic && index >= most {
                entry.refusal = Some(format!("{cause} allows a process {most}"));
            }
        }
        let Chosen { variable, text, .. } = &self.filter;
        self.surplus = (named && !automatic && count > most)
            .then(|| format!("{variable}={text} names {count} active ports, but {cause} allows a process {most}"));
        Ok(())
    }

    fn remaining(&mut self) -> impl Iterator<Item = &mut PortEntry> {
        self.entries.iter_mut().filter(|entry| entry.refusal.is_none())
    }

    /// Keeps only the better ports, if there are any.
    fn prefer(&mut self, better: impl Fn(&PortEntry) -> bool, reason: &str) {
        if self.remaining().any(|entry| better(entry)) {
            self.remaining().filter(|entry| !better(entry)).for_each(|entry| entry.refusal = Some(reason.into()));
        }
    }

    pub(crate) fn choose(mut self, rank_info: &RankInfo) -> Result<Vec<Port>> {
        if let Some(surplus) = &self.surplus
            && rank_info.rank == 0
            && IBV_PORTS_VERBOSE.read()? > 0
        {
            warn!("{surplus}");
        }
        let ports: Vec<_> = self.remaining().filter_map(|entry| entry.port.take()).collect();
        if !ports.is_empty() {
            return Ok(ports);
        }
        Err(Error::unavailable(match self.entries.is_empty() {
            true => {
                "ibv_get_device_list finds no adapter; check `ibv_devinfo`, and that the driver and its provider are installed"
                    .into()
            }
            false => format!("no InfiniBand or RoCE port can be used:{}", self.listing()),
        }))
    }

    /// A line for each port, each after a line break.
    pub(crate) fn listing(&self) -> String {
        self.survey().candidates.iter().map(|port| format!("\n  {}: {}", port.name, port.reason)).collect()
    }

    pub(crate) fn survey(&self) -> Survey {
        let candidate = |entry: &PortEntry| Candidate {
            name: entry.name.clone(),
            chosen: entry.refusal.is_none(),
            reason: match (&entry.refusal, self.filter.value.is_empty()) {
                (Some(refusal), _) => refusal.clone(),
                (None, true) => "it is active, and no port is nearer".into(),
                (None, false) => format!("it is active, and {} names it", self.filter.variable),
            },
            details: entry.port.as_ref().map(Port::details).unwrap_or_default(),
        };
        Survey {
            library: Library::NAME.to_string_lossy().into(),
            candidates: self.entries.iter().map(candidate).collect(),
        }
    }
}

/// The most ports of a process, and what says so.
fn rail_cap(named: bool) -> Result<(usize, &'static str)> {
    let build = if cfg!(feature = "multirail") { (MAX_RAILS, "the conduit") } else { (1, "--disable-ibv-multirail") };
    let hcas = IBV_MAX_HCAS.read()?.map(|most| most.0 as usize).or((!named).then_some(UNNAMED_RAILS));
    let pairs = Some(NUM_QPS.read()? as usize).filter(|&most| most > 0);
    let caps = [hcas.map(|most| (most, IBV_MAX_HCAS.info.name)), pairs.map(|most| (most, NUM_QPS.info.name))];
    Ok(caps.into_iter().flatten().fold(build, |least, cap| if cap.0 < least.0 { cap } else { least }))
}

fn entries_of(
    listed: &ListedDevice<'_>,
    binding: &Binding,
    options: PortOptions,
    filter: &Chosen<PortFilter>,
) -> Vec<PortEntry> {
    let (name, near) = (listed.name(), binding.is_near(&listed.folder()).unwrap_or(true));
    let whole_adapter = |reason: String| vec![PortEntry::new(name.clone(), near, Err(reason))];
    if !listed.has_infiniband_transport() {
        return whole_adapter("it is neither InfiniBand nor RoCE; the ofi conduit may serve it".into());
    }
    let Chosen { value: filter, variable, text } = filter;
    let left_out = || format!("{variable}={text} leaves it out");
    if !filter.admits_adapter(&name) {
        return whole_adapter(left_out());
    }
    let (caps, device) = match listed.open(options.relaxed_ordering).and_then(|device| Ok((device.caps()?, device))) {
        Ok(opened) => opened,
        Err(why) => return whole_adapter(format!("it cannot be opened: {why}; check the rights to /dev/infiniband")),
    };
    let mut has_port = false;
    let entry = |number| {
        let mut entry = PortEntry::new(format!("{name}:{number}"), near, Port::examine(&device, caps, number, options));
        if entry.refusal.is_none() && !filter.names_port(&name, number) {
            if !filter.admits_first_port(&name) {
                entry.refusal = Some(left_out());
            } else if has_port {
                entry.refusal = Some(format!("the adapter's first active port serves, unless {variable} names more"));
            }
        }
        // An Ethernet port does not hide an InfiniBand one behind it from the automatic choice.
        has_port |= entry.refusal.is_none() && !(filter.is_empty() && entry.is_ethernet());
        entry
    };
    (1..=caps.limits.phys_port_cnt).map(entry).collect()
}
