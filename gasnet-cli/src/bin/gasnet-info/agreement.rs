//! What differs between the hosts of a job. It needs no network but the launcher's.

use std::collections::{BTreeMap, BTreeSet};

use gasnet_base::bootstrap::{Bootstrap, HostNames, RankTable};
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::RankInfo;
use gasnet_core::topology::{HostInfo, Topology};
use serde_json::{Value, json};

/// Subjects and their values, as one rank has them.
type Facts = BTreeMap<String, String>;

const FAULTS: &str = "faults";

pub struct Agreement {
    pub rank_info: RankInfo,
    host_names: HostNames,
    /// Each rank's facts. Equal ones have one number.
    told: RankTable,
    /// For each subject and value, the numbers of the facts that have it.
    subjects: BTreeMap<String, BTreeMap<String, BTreeSet<u32>>>,
}

impl Agreement {
    /// Collective.
    pub fn find(bootstrap: &dyn Bootstrap) -> Result<Self> {
        let topology = Topology::discover(bootstrap, &HostInfo::here(String::new())?, Rank::MAX)?;
        let rank_info = topology.rank_info(true);
        let told = bootstrap.all_gather(json!(facts(&rank_info)).to_string().as_bytes())?;
        let mut subjects = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for (number, text) in (0..).zip(told.distinct()) {
            let garbled = |error| Error::failed(format!("a rank sent a garbled report: {error}"));
            for (subject, value) in serde_json::from_slice::<Facts>(text).map_err(garbled)? {
                subjects.entry(subject).or_default().entry(value).or_default().insert(number);
            }
        }
        Ok(Self { rank_info, host_names: topology.host_names, told, subjects })
    }

    /// The hosts of the ranks whose facts have one of these numbers.
    fn hosts_with(&self, numbers: &BTreeSet<u32>) -> impl Iterator<Item = &str> {
        let ranks = self.told.numbers().iter().enumerate().filter(|(_, number)| numbers.contains(number));
        ranks.map(|(rank, _)| &self.host_names[rank])
    }

    /// For rank 0 alone, since it names every host.
    pub fn describe(&self) -> Value {
        let rows = self.differing().flat_map(|subject| {
            self.subjects[subject].iter().map(move |(value, numbers)| {
                json!({ "subject": subject, "value": value, "hosts": BTreeSet::from_iter(self.hosts_with(numbers)) })
            })
        });
        let hosts = Vec::from_iter(self.host_names.0.distinct().map(String::from_utf8_lossy));
        json!({ "ranks": self.rank_info.size, "hosts": hosts, "differences": rows.collect::<Value>() })
    }

    /// Hosts may differ in their hardware, but not in their build or their settings.
    pub fn faults(&self) -> Vec<String> {
        let own = self.subjects[FAULTS].iter().filter(|(text, _)| !text.is_empty());
        let own = own
            .map(|(text, numbers)| format!("on {}: {text}", self.hosts_with(numbers).next().expect("a rank told it")));
        let differing = self.differing().filter(|subject| subject.starts_with("GASNET_") || *subject == "build");
        own.chain(differing.map(|subject| format!("the hosts differ in {subject}"))).collect()
    }

    fn differing(&self) -> impl Iterator<Item = &String> {
        self.subjects.iter().filter(|(subject, values)| values.len() > 1 && *subject != FAULTS).map(|pair| pair.0)
    }
}

fn facts(position: &RankInfo) -> Facts {
    let host = crate::host::describe(position);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let entries = |key: &str| host[key].as_object().into_iter().flatten();
    let mut facts: Facts = entries("settings").map(|(name, state)| (name.clone(), text(&state["value"]))).collect();
    for (conduit, network) in entries("networks") {
        let used = network["devices"].as_array().into_iter().flatten().filter(|device| device["is_used"] == true);
        facts.insert(
            format!("the {conduit} device"),
            used.map(|device| text(&device["name"])).collect::<Vec<_>>().join(", "),
        );
        facts.insert(format!("the {conduit} library"), text(&network["library"]));
    }
    facts.insert("build".into(), text(&host["build"]));
    facts.insert("the limit on locked memory".into(), text(&host["memory"]["most_lockable_bytes"]));
    facts.insert(FAULTS.into(), crate::host::setting_faults().join("; "));
    facts
}
