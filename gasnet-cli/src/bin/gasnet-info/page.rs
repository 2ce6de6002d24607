//! The output. Text appears as it is found, since the next step may end the job. Only rank 0 prints.

use std::io::{ErrorKind, Write};

use gasnet_base::{Error, Result, report};
use serde_json::{Value, json};

use crate::text;

/// Of the JSON. It changes when a key goes or changes its meaning.
const FORMAT_VERSION: u32 = 1;
/// In a list of a bounded page.
const MOST_ITEMS: usize = 32;

pub struct Page {
    as_json: bool,
    /// Whether its size must not grow with the job.
    is_bounded: bool,
    findings: Value,
}

impl Page {
    pub fn new(as_json: bool, is_bounded: bool) -> Self {
        Self { as_json, is_bounded, findings: json!({ "format_version": FORMAT_VERSION }) }
    }

    pub fn add(&mut self, mut section: Value) -> Result<()> {
        if self.is_bounded {
            shorten(&mut section);
        }
        if !self.as_json {
            return print(&text::outline(&section));
        }
        section.as_object().into_iter().flatten().for_each(|(key, value)| self.findings[key] = value.clone());
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        if self.as_json { print(&format!("{:#}\n", self.findings)) } else { Ok(()) }
    }
}

/// Cuts every long list, and gives its whole length under its key with `_in_all`.
fn shorten(value: &mut Value) {
    let mut lengths = Vec::new();
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        let Value::Array(items) = field else {
            shorten(field);
            continue;
        };
        if items.len() > MOST_ITEMS {
            lengths.push((format!("{key}_in_all"), items.len()));
            items.truncate(MOST_ITEMS);
        }
        items.iter_mut().for_each(shorten);
    }
    lengths.into_iter().for_each(|(key, len)| value[key] = len.into());
}

pub fn print(text: &str) -> Result<()> {
    let text = if report::rank().unwrap_or(0) == 0 { text } else { "" };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bounded_page_stays_short_in_a_job_of_many_hosts() {
        let hosts = |count: usize| Vec::from_iter((0..count).map(|host| format!("nid{host:06}")));
        let differences = vec![json!({ "subject": "the ofi device", "value": "cxi0", "hosts": hosts(1000) }); 100];
        let mut page = Page::new(true, true);
        page.add(json!({ "hosts": hosts(100_000), "differences": differences })).unwrap();
        let (found, text) = (&page.findings, text::outline(&page.findings));
        assert_eq!([&found["hosts_in_all"], &found["differences"][0]["hosts_in_all"]], [100_000, 1000]);
        assert!(found.to_string().len() < 20_000 && text.len() < 10_000, "{text}");
        assert!(text.contains("nid000015, ... (100000 in all)") && text.contains("(1000 in all)"), "{text}");
    }
}
