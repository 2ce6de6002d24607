//! What this host offers a job.

use gasnet_core::settings::general::{self, MAX_SEGSIZE};
use gasnet_core::settings::{About, given};
use gasnet_core::{memory, report};
use gasnet_launch::hosts;
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};

/// Each scheduler, with the variable that holds its job's id.
const SCHEDULERS: [(&str, &str); 5] =
    [("Slurm", "SLURM_JOB_ID"), ("PBS", "PBS_JOBID"), ("LSF", "LSB_JOBID"), ("OAR", "OAR_JOB_ID"), ("SGE", "JOB_ID")];

pub fn describe() -> Value {
    json!({ "host": report::host_name(), "memory": memory(), "launch": launch(), "settings": settings() })
}

fn memory() -> Value {
    let limit = memory::limit();
    let soft_limit = |resource| getrlimit(resource).current.map_or(json!("unlimited"), Value::from);
    json!({
        "usable_bytes": limit.bytes,
        "usable_is_set_by": limit.origin,
        "segment_cap_bytes": MAX_SEGSIZE.read().ok().map(|cap| cap.amount.of(limit.bytes)),
        "lockable_bytes": soft_limit(Resource::Memlock),
        "address_space_bytes": soft_limit(Resource::As),
    })
}

fn launch() -> Value {
    let scheduler = SCHEDULERS.iter().find(|(_, variable)| given(variable).is_some()).map(|(name, _)| name);
    match hosts::find() {
        Ok(Some(list)) => json!({ "scheduler": scheduler, "hosts_from": list.source, "hosts": list.hosts }),
        Ok(None) => json!({ "scheduler": scheduler, "hosts_from": null, "hosts": [report::host_name()] }),
        Err(error) => json!({ "scheduler": scheduler, "fault": error.text }),
    }
}

fn settings() -> Value {
    let describe = |setting: &&About| {
        let fault = setting.check().err().map(|error| error.text);
        (setting.name, json!({ "value": setting.text(), "is_set": setting.given().is_some(), "fault": fault }))
    };
    [&general::GROUP, &gasnet_launch::settings::GROUP].iter().flat_map(|group| group.settings).map(describe).collect()
}
