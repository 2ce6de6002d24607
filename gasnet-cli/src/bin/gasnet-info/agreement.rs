//! What differs between the hosts of a job. It needs no network but the launcher's.

use std::collections::{BTreeMap, BTreeSet};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::ConduitName;
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::RankInfo;
use gasnet_core::topology::{HostInfo, Topology};
use serde_json::{Value, json};

/// Subjects and their values, as one rank has them.
type Facts = BTreeMap<String, String>;

const FAULTS: &str = "faults";

pub struct Agreement {
    ranks: Rank,
    hosts: Vec<String>,
    /// For each subject, the hosts that have each value.
    subjects: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
}

impl Agreement {
    /// Collective.
    pub fn find(bootstrap: &dyn Bootstrap) -> Result<Self> {
        let topology = Topology::discover(bootstrap, &HostInfo::here(String::new())?, Rank::MAX)?;
        let mine = facts(&topology.rank_info(true));
        let told = bootstrap.all_gather(json!(mine).to_string().as_bytes())?;
        let mut kinds = BTreeMap::<_, (usize, BTreeSet<String>)>::new();
        for (rank, number) in told.numbers().iter().enumerate() {
            kinds.entry(number).or_insert((rank, BTreeSet::new())).1.insert(topology.host_names[rank].to_string());
        }
        let mut subjects = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for (first, hosts) in kinds.values() {
            let garbled = |error| Error::failed(format!("rank {first} sent a garbled report: {error}"));
            for (subject, value) in serde_json::from_slice::<Facts>(&told[*first]).map_err(garbled)? {
                subjects.entry(subject).or_default().entry(value).or_default().extend(hosts.iter().cloned());
            }
        }
        let hosts = topology.host_names.0.distinct().map(|name| String::from_utf8_lossy(name).into()).collect();
        Ok(Self { ranks: topology.size, hosts, subjects })
    }

    pub fn describe(&self) -> Value {
        let rows = self.differing().flat_map(|subject| {
            let row = move |(value, hosts)| json!({ "subject": subject, "value": value, "hosts": hosts });
            self.subjects[subject].iter().map(row)
        });
        json!({ "ranks": self.ranks, "hosts": self.hosts, "differences": rows.collect::<Value>() })
    }

    /// Hosts may differ in their hardware, but not in their build or their settings.
    pub fn faults(&self) -> Vec<String> {
        let own = self.subjects[FAULTS].iter().filter(|(text, _)| !text.is_empty());
        let own = own.map(|(text, hosts)| format!("on {}: {text}", hosts.first().expect("a value has a host")));
        let differing = self.differing().filter(|subject| subject.starts_with("GASNET_") || *subject == "build");
        let mut faults: Vec<_> = own.chain(differing.map(|subject| format!("the hosts differ in {subject}"))).collect();
        if faults.is_empty() {
            faults.extend(self.conduit().err().map(|error| error.text));
        }
        faults
    }

    /// The one that was asked for, or else the best that every host has.
    pub fn conduit(&self) -> Result<ConduitName> {
        let is_everywhere = |conduit: &ConduitName| {
            self.subjects.get(&devices_of(conduit.word())).is_some_and(|values| !values.contains_key(""))
        };
        let best = ConduitName::ALL.iter().copied().filter(|&conduit| conduit != ConduitName::Smp).find(is_everywhere);
        let none = || Error::unavailable("no network works on every host; `gasnet-info` on each says why");
        gasnet_rs::requested_conduit().or(best).or((self.hosts.len() == 1).then_some(ConduitName::Smp)).ok_or_else(none)
    }

    fn differing(&self) -> impl Iterator<Item = &String> {
        self.subjects.iter().filter(|(subject, values)| values.len() > 1 && *subject != FAULTS).map(|pair| pair.0)
    }
}

fn devices_of(conduit: &str) -> String {
    format!("the {conduit} device")
}

fn facts(position: &RankInfo) -> Facts {
    let host = crate::host::describe(position);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let entries = |key: &str| host[key].as_object().into_iter().flatten();
    let mut facts: Facts = entries("settings").map(|(name, state)| (name.clone(), text(&state["value"]))).collect();
    for (conduit, network) in entries("networks") {
        let used = network["devices"].as_array().into_iter().flatten().filter(|device| device["is_used"] == true);
        facts.insert(devices_of(conduit), used.map(|device| text(&device["name"])).collect::<Vec<_>>().join(", "));
        facts.insert(format!("the {conduit} library"), text(&network["library"]));
    }
    facts.insert("build".into(), text(&host["build"]));
    facts.insert("the limit on locked memory".into(), text(&host["memory"]["most_lockable_bytes"]));
    facts.insert(FAULTS.into(), crate::host::setting_faults().join("; "));
    facts
}
