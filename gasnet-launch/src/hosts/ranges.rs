//! Host lists in Slurm's notation, such as `nid[0098-0101,0110],r[1-2]n[01-02]`. A plain list is one too.

use std::fmt::Write;

use super::MAX_HOSTS;

/// Longer than any name that DNS allows, with a user in front.
const LONGEST_NAME: usize = 300;

/// The names, or what is wrong.
pub(super) fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut in_brackets = false;
    let patterns = list.split(|character: char| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        !in_brackets && (character == ',' || character.is_whitespace())
    });
    let mut hosts = Vec::new();
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        let names = expand_pattern(pattern, MAX_HOSTS - hosts.len());
        hosts.extend(names.map_err(|fault| format!("{} {fault}", super::quote(pattern)))?);
    }
    Ok(hosts)
}

struct Span {
    first: u64,
    last: u64,
    width: usize,
}

fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let mut groups = Vec::new();
    let mut rest = pattern;
    while let Some((text, after)) = rest.split_once('[') {
        let (spans, after) = after.split_once(']').ok_or("has a [ without its ]")?;
        groups.push((text, spans.split(',').map(parse_span).collect::<Result<Vec<_>, _>>()?));
        rest = after;
    }
    let choices = |spans: &[Span]| {
        spans.iter().fold(0u64, |sum, span| sum.saturating_add(span.last - span.first).saturating_add(1))
    };
    if groups.iter().fold(1u64, |count, (_, spans)| count.saturating_mul(choices(spans))) > room as u64 {
        return Err(format!("takes the list past the limit of {MAX_HOSTS} hosts"));
    }
    let widest = |spans: &[Span]| spans.iter().map(|span| span.width).max().unwrap_or(0);
    if groups.iter().map(|(text, spans)| text.len() + widest(spans)).sum::<usize>() + rest.len() > LONGEST_NAME {
        return Err(format!("is longer than {LONGEST_NAME} characters"));
    }
    let mut names = Vec::new();
    spell(&mut String::new(), &groups, rest, &mut names);
    names.iter().try_for_each(|name| check_name(name))?;
    Ok(names)
}

/// Adds every name that begins with `start`. Names share the work on the start that they have in common.
fn spell(start: &mut String, groups: &[(&str, Vec<Span>)], end: &str, names: &mut Vec<String>) {
    let Some(((text, spans), later)) = groups.split_first() else { return names.push([start, end].concat()) };
    let len = start.len();
    for &Span { first, last, width } in spans {
        for number in first..=last {
            let _ = write!(start, "{text}{number:0width$}");
            spell(start, later, end, names);
            start.truncate(len);
        }
    }
}

fn parse_span(text: &str) -> Result<Span, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let number = |digits: &str| {
        let parsed = digits.trim().parse().ok().filter(|_| !digits.contains('+'));
        parsed.ok_or_else(|| format!("has {} where a number belongs", super::quote(digits)))
    };
    let span = Span { first: number(first)?, last: number(last)?, width: first.trim().len() };
    if span.first <= span.last { Ok(span) } else { Err("has a range that runs backwards".into()) }
}

/// A name goes on a remote shell's command line, where it must not pass for an option or for shell syntax.
fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-:@%".contains(character);
    if name.split('@').all(|part| !part.is_empty() && !part.starts_with('-')) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err("is not a host name: use letters, digits and . _ - : @ %, and do not begin with -".into())
}
