//! Telling the user which network a job has, or could have had.

use gasnet_base::settings::general::ConduitName;
use gasnet_base::{Error, report};
use gasnet_core::conduit::{RankInfo, Survey};
use gasnet_core::runtime::Job;

use crate::{auto, conduits};

/// What the running job sends through.
pub struct NetworkInUse {
    /// Never one that stands for the best of the others.
    pub conduit: ConduitName,
    /// Such as the provider and this rank's device.
    pub description: String,
}

impl NetworkInUse {
    pub(crate) fn of(job: &Job, requested: ConduitName) -> Self {
        match job.engine.transport.description() {
            Some(description) => Self { conduit: *auto::CHOSEN.get().unwrap_or(&requested), description },
            None => Self { conduit: ConduitName::Smp, description: "shared memory alone".into() },
        }
    }

    /// For `GASNET_VERBOSEENV`.
    ///
    /// # Safety
    /// No other thread uses the environment meanwhile.
    pub(crate) unsafe fn report(&self, requested: ConduitName, rank_info: &RankInfo) {
        // SAFETY: the caller's promise.
        let unused = (self.conduit == ConduitName::Smp).then(|| unsafe { conduits::survey(requested, rank_info) });
        let unused = unused.flatten().as_ref().and_then(chosen_devices);
        let larger =
            unused.map_or(String::new(), |devices| format!("; a larger job would use {}, {devices}", requested.word()));
        report::say("network", format_args!("{}, {}{larger}", self.conduit.word(), self.description));
    }
}

fn chosen_devices(survey: &Survey) -> Option<String> {
    let names = Vec::from_iter(survey.candidates.iter().filter(|one| one.chosen).map(|one| one.name.as_str()));
    (!names.is_empty()).then(|| names.join(" and "))
}

/// Adds the conduits that could start on this host to the error of one that could not.
///
/// # Safety
/// No other thread uses the environment meanwhile.
pub(crate) unsafe fn with_alternatives(mut error: Error, failed: ConduitName, rank_info: &RankInfo) -> Error {
    // SAFETY: the caller's promise.
    let surveys = unsafe { conduits::surveys(rank_info) };
    let usable = surveys.iter().filter(|(name, _)| *name != failed).filter_map(|(name, survey)| {
        Some(format!("GASNET_CONDUIT={} ({})", name.word(), chosen_devices(survey.as_ref()?)?))
    });
    let usable = Vec::from_iter(usable).join(" or ");
    if !usable.is_empty() {
        error.text = format!(
            "{}\nOther networks work on this host, and need no rebuild: set {usable}, or GASNET_CONDUIT=auto for the \
             best that every host has",
            error.text.trim_end()
        );
    }
    error
}
