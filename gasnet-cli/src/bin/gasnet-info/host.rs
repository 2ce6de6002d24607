//! What this host offers a job.

use std::collections::BTreeMap;
use std::ffi::OsString;

use gasnet_base::report;
use gasnet_base::settings::general::MAX_SEGSIZE;
use gasnet_base::settings::{SettingInfo, given};
use gasnet_base::system::memory;
use gasnet_core::conduit::{Candidate, RankInfo, Survey};
use gasnet_launch::hosts;
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};

/// Each scheduler, with the variable that holds its job's id.
const SCHEDULERS: [(&str, &str); 5] =
    [("Slurm", "SLURM_JOB_ID"), ("PBS", "PBS_JOBID"), ("LSF", "LSB_JOBID"), ("OAR", "OAR_JOB_ID"), ("SGE", "JOB_ID")];

pub fn describe(rank_info: &RankInfo) -> Value {
    // SAFETY: the program has one thread when it describes its host.
    let conduits = unsafe { gasnet_rs::surveys(rank_info) };
    let networks = conduits.iter().filter_map(|(name, survey)| Some((name.word(), network(survey.as_ref()?))));
    json!({
        "host": report::host_name(),
        "build": {
            "version": env!("CARGO_PKG_VERSION"),
            "conduits": conduits.iter().map(|(name, _)| name.word()).collect::<Value>(),
            "features": gasnet_rs::features(),
        },
        "networks": networks.collect::<Value>(),
        "memory": memory(),
        "launch": launch(),
        "settings": all_settings().map(|setting| (setting.name, state(setting))).collect::<Value>(),
    })
}

/// The same for a bug report: without what the job's own lines say, and with only the settings that are set.
pub fn describe_briefly(rank_info: &RankInfo) -> Value {
    let mut host = describe(rank_info);
    let text = |(name, value): (OsString, OsString)| (name.display().to_string(), value.display().to_string());
    let libfabrics = BTreeMap::from_iter(std::env::vars_os().map(text).filter(|(name, _)| name.starts_with("FI_")));
    host["kernel"] = rustix::system::uname().release().to_string_lossy().into();
    host["launch"] = json!({ "scheduler": host["launch"]["scheduler"] });
    host["settings"] = all_settings().filter_map(|setting| Some((setting.name, setting.given()?))).collect();
    host["libfabric_variables"] = json!(libfabrics);
    host
}

pub fn setting_faults() -> Vec<String> {
    all_settings().filter_map(|setting| setting.check().err()).map(|error| error.text).collect()
}

/// Only the launcher's host needs the host list.
pub fn faults() -> Vec<String> {
    let mut faults = setting_faults();
    faults.extend(hosts::find().err().map(|error| error.text).filter(|text| !faults.contains(text)));
    faults
}

fn network(survey: &Survey) -> Value {
    let describe = |candidate: &Candidate| {
        let details = candidate.details.iter().map(|(key, value)| (key.replace(' ', "_"), value.as_str()));
        json!({
            "name": candidate.name,
            "is_used": candidate.chosen,
            "reason": candidate.reason,
            "details": details.collect::<Value>(),
        })
    };
    json!({ "library": survey.library, "devices": survey.candidates.iter().map(describe).collect::<Value>() })
}

fn memory() -> Value {
    let limit = memory::limit();
    let bytes = |limit: Option<u64>| limit.map_or(json!("unlimited"), Value::from);
    json!({
        "usable_bytes": limit.bytes,
        "usable_is_set_by": limit.origin,
        "segment_cap_bytes": MAX_SEGSIZE.read().ok().map(|cap| cap.amount.of(limit.bytes)),
        "lockable_bytes": bytes(getrlimit(Resource::Memlock).current),
        "most_lockable_bytes": bytes(getrlimit(Resource::Memlock).maximum),
        "address_space_bytes": bytes(getrlimit(Resource::As).current),
    })
}

fn launch() -> Value {
    let scheduler = SCHEDULERS.iter().find(|(_, variable)| given(variable).is_some()).map(|(name, _)| name);
    match hosts::find() {
        Ok(Some(list)) => json!({ "scheduler": scheduler, "hosts_from": list.source, "hosts": list.hosts }),
        Ok(None) => json!({ "scheduler": scheduler, "hosts_from": null, "hosts": [report::host_name()] }),
        Err(_) => json!({ "scheduler": scheduler, "hosts_from": null, "hosts": [] }),
    }
}

fn all_settings() -> impl Iterator<Item = &'static SettingInfo> {
    gasnet_rs::setting_groups(&[&gasnet_tools::settings::GROUP])
        .into_iter()
        .flat_map(|group| group.settings.iter().copied())
}

fn state(setting: &SettingInfo) -> Value {
    json!({ "value": setting.text(), "is_set": setting.given().is_some() })
}
