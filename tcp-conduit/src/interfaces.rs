//! Choosing the address at which a rank listens.

use std::fs;
use std::net::IpAddr;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::system::network_namespace;
use gasnet_base::{Error, Result};
use gasnet_core::conduit::Candidate;
use if_addrs::IfAddr;

use crate::settings;
use crate::subnet::Subnet;

/// How many of its addresses a rank tells the others.
const MOST_ADDRESSES: usize = 32;

/// One address of an interface.
#[derive(Clone, Debug)]
pub(crate) struct Interface {
    pub name: String,
    /// The address itself, with its prefix.
    pub subnet: Subnet,
    is_up: bool,
    has_default_route: bool,
}

pub(crate) struct Interfaces {
    /// Best first, as far as one host can tell.
    all: Vec<Interface>,
    wanted: Option<(Subnet, String)>,
}

impl Interface {
    fn address(&self) -> IpAddr {
        self.subnet.address
    }

    /// Why no job can use it.
    fn defect(&self) -> Option<&'static str> {
        match self.address() {
            _ if !self.is_up => Some("is down"),
            IpAddr::V6(address) if address.is_unicast_link_local() => Some("is link-local"),
            _ => None,
        }
    }

    /// Lower is better. A link-local IPv4 address usually leads to the host's own management controller.
    fn order(&self) -> impl Ord + use<> {
        let is_link_local = matches!(self.address(), IpAddr::V4(address) if address.is_link_local());
        (self.address().is_loopback(), is_link_local, !self.has_default_route, self.address().is_ipv6())
    }
}

impl Interfaces {
    pub(crate) fn here() -> Result<Self> {
        let found = if_addrs::get_if_addrs()
            .map_err(|cause| Error::unavailable(format!("cannot list the network interfaces: getifaddrs: {cause}")))?;
        let routed = default_route_interfaces();
        let describe = |found: if_addrs::Interface| {
            let prefix = match &found.addr {
                IfAddr::V4(address) => address.prefixlen,
                IfAddr::V6(address) => address.prefixlen,
            };
            Interface {
                subnet: Subnet { address: found.ip(), prefix: prefix.into() },
                is_up: found.is_oper_up() || found.is_loopback(),
                has_default_route: routed.contains(&found.name),
                name: found.name,
            }
        };
        Ok(Self::new(found.into_iter().map(describe).collect(), settings::worker_subnet()?))
    }

    fn new(mut all: Vec<Interface>, wanted: Option<(Subnet, String)>) -> Self {
        all.sort_by_key(Interface::order);
        Self { all, wanted }
    }

    fn usable(&self) -> impl Iterator<Item = &Interface> + Clone {
        self.all.iter().filter(|interface| interface.defect().is_none())
    }

    /// Collective.
    pub(crate) fn agree(&self, bootstrap: &dyn Bootstrap) -> Result<&Interface> {
        let addresses = self.usable().take(MOST_ADDRESSES).map(|interface| interface.address().to_string());
        let report = format!("{}\n{}", network_namespace(), addresses.collect::<Vec<_>>().join(" "));
        // Ranks with equal reports share a loopback interface, whatever their hosts are called.
        let reports = bootstrap.all_gather(report.as_bytes())?;
        let addresses_in = |report: &[u8]| {
            String::from_utf8_lossy(report).split_whitespace().filter_map(|word| word.parse().ok()).collect()
        };
        self.choose(&Vec::from_iter(reports.distinct().map(addresses_in)))
    }

    /// `hosts` has the addresses of each host of the job, this one included.
    fn choose(&self, hosts: &[Vec<IpAddr>]) -> Result<&Interface> {
        if let Some((subnet, assignment)) = &self.wanted {
            return match self.within(*subnet) {
                Some(interface) if hosts.len() > 1 && interface.address().is_loopback() => {
                    Err(Error::setting(format!(
                        "{assignment} reaches only this host, and the job has {} hosts; change or unset it",
                        hosts.len()
                    )))
                }
                Some(interface) => Ok(interface),
                None => Err(Error::setting(format!(
                    "no address of this host matches {assignment}; change or unset it. {}",
                    self.listing()
                ))),
            };
        }
        if let Some(loopback) = self.usable().find(|interface| hosts.len() == 1 && interface.address().is_loopback()) {
            return Ok(loopback);
        }
        // An address that several hosts have, such as that of docker0, leads each of them to itself.
        let is_unique = |interface: &&Interface| {
            !interface.address().is_loopback()
                && hosts.iter().filter(|addresses| addresses.contains(&interface.address())).count() <= 1
        };
        let is_common = |interface: &&Interface| {
            hosts.iter().all(|addresses| addresses.iter().any(|&address| interface.subnet.contains(address)))
        };
        let mut unique = self.usable().filter(is_unique);
        unique.clone().find(is_common).or_else(|| unique.next()).ok_or_else(|| {
            Error::unavailable(format!(
                "this host has no address that tells it from the job's other hosts; bring up an interface that \
                 reaches them. {}",
                self.listing()
            ))
        })
    }

    /// Any address on an interface's own subnet also names it, so that one value can serve every host.
    fn within(&self, wanted: Subnet) -> Option<&Interface> {
        let inside = self.usable().find(|interface| wanted.contains(interface.address()));
        inside.or_else(|| self.usable().find(|interface| interface.subnet.contains(wanted.address)))
    }

    fn listing(&self) -> String {
        let entries = self.usable().map(|interface| format!("{} on {}", interface.address(), interface.name));
        format!("It has: {}", entries.collect::<Vec<_>>().join(", "))
    }

    pub(crate) fn survey(&self) -> Vec<Candidate> {
        let best = self.wanted.as_ref().map_or_else(|| self.usable().next(), |(subnet, _)| self.within(*subnet));
        let describe = |interface: &Interface| {
            let chosen = best.is_some_and(|best| std::ptr::eq(best, interface));
            let reason = match (interface.defect(), &self.wanted) {
                (Some(defect), _) => defect.into(),
                (_, Some((_, assignment))) if chosen => format!("matches {assignment}"),
                (_, Some((_, assignment))) => format!("is not the best match for {assignment}"),
                _ if interface.address().is_loopback() => "serves a job on one host".into(),
                _ if chosen => "is the first choice, unless only another subnet has all of a job's hosts".into(),
                _ => "is used if no better address is on a subnet with all of a job's hosts".into(),
            };
            let details = vec![("address", format!("{}/{}", interface.address(), interface.subnet.prefix))];
            Candidate { name: interface.name.clone(), chosen, reason, details }
        };
        self.all.iter().map(describe).collect()
    }
}

fn default_route_interfaces() -> Vec<String> {
    let tables = ["route", "ipv6_route"]
        .map(|table| fs::read_to_string(format!("/proc/thread-self/net/{table}")).unwrap_or_default());
    let interface = |route: &str| match route.split_whitespace().collect::<Vec<_>>()[..] {
        // IPv4 gives a mask, and IPv6 a prefix length.
        [name, _, _, _, _, _, _, "00000000", _, _, _] | [_, "00", _, _, _, _, _, _, _, name] => Some(name.to_owned()),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(interface).collect()
}

#[cfg(test)]
mod tests {
    use gasnet_base::settings::Value;

    use super::*;

    /// The choice of the first host. Each is a list of addresses, with `*` before the one of the default route.
    fn choice(hosts: &[&str], wanted: Option<&str>) -> Result<String> {
        let interface = |text: &str| Interface {
            name: "test".into(),
            subnet: Subnet::parse(text.trim_start_matches('*')).unwrap(),
            is_up: true,
            has_default_route: text.starts_with('*'),
        };
        let host = |text: &&str| Vec::from_iter(text.split(' ').chain(["::1/128", "127.0.0.1/8"]).map(interface));
        let addresses = Vec::from_iter(hosts.iter().map(|text| host(text).iter().map(Interface::address).collect()));
        let wanted = wanted.map(|text| (Subnet::parse(text).unwrap(), format!("WORKERIP={text}")));
        Interfaces::new(host(&hosts[0]), wanted).choose(&addresses).map(|chosen| chosen.address().to_string())
    }

    #[test]
    fn the_choice_needs_no_setting() {
        for (hosts, expected) in [
            (&["*10.0.0.1/24"][..], "127.0.0.1"),
            (&["172.17.0.1/16 10.0.0.1/24", "172.17.0.1/16 10.0.0.2/24"], "10.0.0.1"),
            (&["172.17.0.1/16 10.0.0.1/24", "172.17.0.1/16 10.0.1.1/24"], "10.0.0.1"),
            (&["172.17.0.1/16 *10.0.0.1/24", "*10.0.1.1/24"], "10.0.0.1"),
            (&["*192.0.2.1/24 10.0.0.1/24", "*10.0.0.2/24"], "10.0.0.1"),
            (&["*10.0.2.15/24 fd00::1/64", "*10.0.2.15/24 fd00::2/64"], "fd00::1"),
            (&["fe80::1/64 fd00::1/64 10.0.0.1/24", "fe80::2/64 fd00::2/64 10.0.0.2/24"], "10.0.0.1"),
        ] {
            assert_eq!(choice(hosts, None).as_deref(), Ok(expected), "{hosts:?}");
        }
        let refusal = choice(&["172.17.0.1/16"; 2], None).unwrap_err().text;
        assert!(refusal.contains("no address that tells it from") && refusal.contains("172.17.0.1 on test"));
    }

    #[test]
    fn the_setting_overrides_it() {
        let hosts = ["*10.0.0.1/24 10.1.0.1/24 fd00::1/64", "*10.0.0.2/24 10.1.0.2/24 fd00::2/64"];
        for (wanted, expected) in [("10.1.0.0", "10.1.0.1"), ("10.1.0.2", "10.1.0.1"), ("fd00::/64", "fd00::1")] {
            assert_eq!(choice(&hosts, Some(wanted)).as_deref(), Ok(expected));
        }
        assert_eq!(choice(&hosts[..1], Some("127.0.0.0")).as_deref(), Ok("127.0.0.1"));
        assert!(choice(&hosts, Some("127.0.0.0")).unwrap_err().text.contains("reaches only this host"));
        assert!(choice(&hosts, Some("10.2.0.0")).unwrap_err().text.contains("matches WORKERIP=10.2.0.0"));
    }
}
