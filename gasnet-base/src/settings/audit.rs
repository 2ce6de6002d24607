//! The review of all settings at start-up.

use std::sync::atomic::Ordering::Relaxed;

use super::general::{ConduitName, QUIET, VERBOSEENV};
use super::per_rank::base_name;
use super::{Group, SettingInfo};
use crate::{report, warn};

/// How alike two names must be, on Jaro and Winkler's scale, for one to be a typo for the other.
const SIMILARITY: f64 = 0.86;
/// Well over any real name's length. Comparing takes time.
const LONGEST_TYPO: usize = 64;

fn settings<'a>(groups: &'a [&Group]) -> impl Iterator<Item = &'static SettingInfo> + 'a {
    groups.iter().flat_map(|group| group.settings.iter().copied())
}

/// Says which of the settings that were read so far have a substitute in force. One rank calls it.
pub fn warn_of_substitutes(groups: &[&Group]) {
    for info in settings(groups).filter(|info| info.was_read.load(Relaxed) && !QUIET.get()) {
        let (given, used) = (info.given(), info.text());
        if let Some(given) = given.filter(|given| *given != used) {
            let effect = if used.is_empty() { "is ignored".into() } else { format!("counts as {used}") };
            warn!("{}={given:?} {effect}; use {}", info.name, (info.allowed)());
        }
    }
}

/// Prints the settings if asked to, and warns of misspelt ones. One rank calls it.
pub fn review(groups: &[&Group]) {
    if VERBOSEENV.get() {
        for info in settings(groups) {
            let origin = if info.given().is_some() { "" } else { " (default)" };
            report::say("setting", format_args!("{}={:?}{origin}", info.name, info.text()));
        }
    }
    let variables = std::env::vars_os().filter(|_| !QUIET.get()).filter_map(|(name, _)| name.into_string().ok());
    for variable in variables {
        if let Some(meant) = suggestion(&variable, groups) {
            warn!("{variable} is not a setting, so it has no effect; did you mean {meant}?");
        }
    }
}

/// Clients and their build scripts have `GASNET_` variables of their own, so only a likely typo counts.
fn suggestion(variable: &str, groups: &[&Group]) -> Option<String> {
    let upper = variable.to_ascii_uppercase();
    let stem = base_name(&upper).strip_prefix("GASNET_")?;
    let is_known = settings(groups).any(|info| info.name == base_name(variable))
        || groups.iter().any(|group| group.without_effect.contains(&stem));
    if is_known || stem.starts_with("TEST_") || stem.len() > LONGEST_TYPO {
        return None;
    }
    let similarity = |info: &'static SettingInfo| {
        let known = info.name.trim_start_matches("GASNET_");
        let has_one_word_more = stem.split_once('_').is_some_and(|(_, rest)| rest == known);
        let is_typo = strsim::damerau_levenshtein(stem, known) <= 1 + known.len() / 8;
        let similarity = if has_one_word_more { SIMILARITY } else { strsim::jaro_winkler(stem, known) };
        (has_one_word_more || is_typo && similarity >= SIMILARITY).then_some((info.name, similarity))
    };
    let nearest = settings(groups).filter_map(similarity).max_by(|a, b| a.1.total_cmp(&b.1));
    nearest.map(|(name, _)| name.into()).or_else(|| forms_by_conduit(stem, groups))
}

/// For a setting that several conduits have, given with no conduit's name or with another word in its place.
fn forms_by_conduit(stem: &str, groups: &[&Group]) -> Option<String> {
    [stem, stem.split_once('_').map_or(stem, |(_, rest)| rest)].into_iter().find_map(|rest| {
        let forms = ConduitName::ALL.iter().map(|conduit| conduit.variable(rest));
        let known: Vec<_> = forms.filter(|form| settings(groups).any(|info| info.name == form)).collect();
        (known.len() > 1).then(|| known.join(" or "))
    })
}

#[cfg(test)]
mod tests {
    use super::super::general::GROUP;
    use super::*;

    #[test]
    fn only_a_likely_typo_gets_a_suggestion() {
        for (variable, meant) in [
            ("GASNET_MAX_SEGSIZ", Some("GASNET_MAX_SEGSIZE")),
            ("gasnet_max_segsize", Some("GASNET_MAX_SEGSIZE")),
            ("GASNET_IBV_RCV_THREAD", Some("GASNET_RCV_THREAD")),
            ("GASNET_MAX_SEGSIZE", None),
            ("GASNET_MAX_THREADS", None),
            ("GASNET_PREFIX", None),
            ("GASNET_CC", None),
            ("PATH", None),
        ] {
            assert_eq!(suggestion(variable, &[&GROUP]).as_deref(), meant, "{variable}");
        }
    }
}
