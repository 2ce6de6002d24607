//! The findings as an indented outline, so that the text and the JSON cannot differ.

use serde_json::{Map, Value};

/// A longer list is cut in the text.
const MOST_ITEMS: usize = 16;

pub fn outline(findings: &Value) -> String {
    let mut text = String::new();
    findings.as_object().into_iter().for_each(|fields| add_fields(&mut text, fields, 0));
    text
}

fn add_fields(text: &mut String, fields: &Map<String, Value>, depth: usize) {
    for (key, value) in fields {
        let label = format!("{}{}:", "  ".repeat(depth), label(key));
        match value {
            // The list that it counts says so.
            _ if key.ends_with("_in_all") => {}
            Value::Object(setting) if setting.contains_key("is_set") => {
                let mark = if setting["is_set"] == true { "  (set)" } else { "" };
                *text += format!("{label} {}{mark}", scalar(key, &setting["value"])).trim_end();
                *text += "\n";
            }
            Value::Object(inner) if inner.is_empty() => *text += &format!("{label} none\n"),
            Value::Object(inner) => {
                *text += &format!("{label}\n");
                add_fields(text, inner, depth + 1);
            }
            Value::Array(items) if !items.is_empty() && (key == "faults" || items[0].is_object()) => {
                *text += &format!("{label}\n");
                items.iter().for_each(|item| *text += &format!("{}{}\n", "  ".repeat(depth + 1), row(key, item)));
                if let Some(count) = fields.get(&format!("{key}_in_all")) {
                    *text += &format!("{}... ({count} in all)\n", "  ".repeat(depth + 1));
                }
            }
            _ => *text += &format!("{label} {}\n", field(fields, key)),
        }
    }
}

fn row(list: &str, item: &Value) -> String {
    let field = |key: &str| item.as_object().map_or_else(String::new, |fields| field(fields, key));
    match list {
        "devices" => {
            let details = item["details"].as_object().into_iter().flatten();
            let details: Vec<_> =
                details.map(|(key, value)| format!("{} {}", label(key), scalar(key, value))).collect();
            let details = if details.is_empty() { "".into() } else { format!(" ({})", details.join("; ")) };
            let verdict = if item["is_used"] == true { "USED   " } else { "unused " };
            format!("{verdict}{}: {}{details}", field("name"), field("reason"))
        }
        "differences" => format!("{} is {} on {}", field("subject"), item["value"], field("hosts")),
        "paths" => format!(
            "to rank {} on {}: {} us for an 8-byte get, {} MB/s",
            field("rank"),
            field("host"),
            field("get_microseconds"),
            field("megabytes_per_second")
        ),
        "results" => format!(
            "{:<21} {:<28} best {:>9}  mean {:>9}  worst {:>9} {} ({})",
            field("measure"),
            field("between"),
            field("best"),
            field("mean"),
            field("worst"),
            field("unit"),
            field("worst_at")
        ),
        _ => scalar(list, item),
    }
}

/// Our own keys are in lower case. Others are the names of variables and devices.
fn label(key: &str) -> String {
    let is_ours = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    if is_ours { key.trim_end_matches("_bytes").replace('_', " ") } else { key.to_owned() }
}

fn field(fields: &Map<String, Value>, key: &str) -> String {
    let Some(items) = fields[key].as_array().filter(|items| !items.is_empty()) else {
        return scalar(key, &fields[key]);
    };
    let shown: Vec<_> = items.iter().take(MOST_ITEMS).map(|item| scalar(key, item)).collect();
    let count = fields.get(&format!("{key}_in_all")).cloned().unwrap_or(items.len().into());
    shown.join(", ") + &if items.len() > MOST_ITEMS { format!(", ... ({count} in all)") } else { "".into() }
}

fn scalar(key: &str, value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        Value::Number(number) if key.ends_with("_bytes") => size(number.as_f64().unwrap_or_default()),
        Value::Array(items) if items.is_empty() => "none".into(),
        _ => value.to_string(),
    }
}

fn size(bytes: f64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (1..units.len() as i32).take_while(|&power| bytes >= 1024f64.powi(power)).last().unwrap_or(0);
    format!("{:.1} {}", bytes / 1024f64.powi(power), units[power as usize])
}
