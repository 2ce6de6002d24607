//! Core's layers and protocols import only those before them, so they form no circle. Core also names no C API and no
//! network.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

const NETWORKS: [&str; 14] = [
    "cxi",
    "efa",
    "ibv",
    "ibverbs",
    "infiniband",
    "libfabric",
    "mpi",
    "ofi",
    "roce",
    "slingshot",
    "tcp",
    "ucx",
    "udp",
    "verbs",
];

/// Each file's text, by its path within `src`.
type Sources = BTreeMap<String, String>;
/// From the crate's root.
type ItemPath = Vec<String>;

fn sources() -> Sources {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut sources, mut unread) = (Sources::new(), vec![root.clone()]);
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path.strip_prefix(&root).unwrap().display().to_string(), fs::read_to_string(path).unwrap());
        }
    }
    sources
}

fn tokens(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// Adds the path at the start of `rest`, or each of them if it has braces.
fn read_path(mut path: ItemPath, rest: &[TokenTree], found: &mut Vec<ItemPath>) {
    match rest.first() {
        None => return,
        Some(TokenTree::Group(list)) => {
            let list = tokens(list.stream());
            return list.split(|token| is_punct(token, ',')).for_each(|item| read_path(path.clone(), item, found));
        }
        Some(token) => match token.to_string().as_str() {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            name => path.push(name.into()),
        },
    }
    match rest {
        [_, first, second, rest @ ..] if is_punct(first, ':') && is_punct(second, ':') => read_path(path, rest, found),
        _ => found.push(path),
    }
}

/// The paths in a module's code that start with `crate` or `super`. Comments and strings are not code.
fn find_imports(module: &[String], code: &[TokenTree], found: &mut Vec<ItemPath>) {
    for (at, token) in code.iter().enumerate() {
        let before = |distance| at.checked_sub(distance).map_or(String::new(), |index| code[index].to_string());
        match token {
            // A visibility imports nothing.
            TokenTree::Group(_) if before(1) == "pub" => {}
            // There `crate` is `tests/models`.
            TokenTree::Group(_) if before(1) == "use" && before(2).replace(' ', "") == "[cfg(all(test,loom))]" => {}
            TokenTree::Group(group) => {
                let inner: ItemPath = module.iter().cloned().chain((before(2) == "mod").then(|| before(1))).collect();
                find_imports(&inner, &tokens(group.stream()), found);
            }
            TokenTree::Ident(word) if word == "crate" || word == "super" && before(3) != "super" => {
                read_path(module.to_vec(), &code[at..], found)
            }
            _ => {}
        }
    }
}

fn declared_modules(text: &str) -> Vec<&str> {
    text.lines()
        .filter_map(|line| line.split_once("mod ").filter(|_| !line.starts_with("//"))?.1.strip_suffix(';'))
        .collect()
}

/// The numbered list in the crate's documentation.
fn documented_layers(lib: &str) -> Vec<&str> {
    fn layer(line: &str) -> Option<&str> {
        let (number, rest) = line.strip_prefix("//! ")?.split_once(". [`")?;
        number.parse::<u32>().ok().and(rest.split('`').next())
    }
    lib.lines().filter_map(layer).collect()
}

/// Imports by a child of `parent` from a later child, or from the parent itself, which could re-export any of them.
fn imports_out_of_order(sources: &Sources, parent: &[String], order: &[&str]) -> Vec<String> {
    let position =
        |path: &[String]| order.iter().position(|name| path.get(parent.len()).is_some_and(|own| own == name));
    let mut faults = Vec::new();
    for (file, text) in sources {
        let module: ItemPath =
            file.trim_end_matches(".rs").split('/').filter(|&name| name != "mod").map(Into::into).collect();
        let Some(own) = position(&module).filter(|_| module.starts_with(parent)) else { continue };
        let mut imports = Vec::new();
        find_imports(&module, &tokens(text.parse().expect("the file is Rust")), &mut imports);
        imports.retain(|path| path.starts_with(parent) && position(path).is_none_or(|other| other > own));
        faults.extend(imports.iter().map(|path| format!("{file} imports {}", path.join("::"))));
    }
    faults
}

/// The parts of `CamelCase`, `snake_case` and prose, in lower case.
fn words(line: &str) -> Vec<String> {
    let (mut spaced, mut is_after_lower) = (String::new(), false);
    for letter in line.chars() {
        spaced
            .extend((is_after_lower && letter.is_uppercase()).then_some(' ').into_iter().chain(letter.to_lowercase()));
        is_after_lower = letter.is_lowercase();
    }
    [spaced, line.to_lowercase()].join(" ").split(|letter: char| !letter.is_alphabetic()).map(Into::into).collect()
}

/// Settings, which start with `GASNET_`, belong to no API.
fn has_foreign_name(line: &str) -> bool {
    let line = line.replace("gasnet_base", "").replace("gasnet_core", "");
    ["gex_", "GEX_", "gasnet_", "gasnett_"].iter().any(|prefix| line.contains(prefix))
        || words(&line).iter().any(|word| NETWORKS.contains(&word.as_str()))
}

fn faults(sources: &Sources) -> Vec<String> {
    let mut faults = imports_out_of_order(sources, &[], &documented_layers(&sources["lib.rs"]));
    faults.extend(imports_out_of_order(sources, &["protocol".into()], &declared_modules(&sources["protocol/mod.rs"])));
    for (file, text) in sources {
        let lines = text.lines().filter(|line| has_foreign_name(line));
        faults.extend(lines.map(|line| format!("{file} names a C API or a network: {}", line.trim())));
    }
    faults
}

#[test]
fn core_keeps_its_order_and_names_no_c_api_or_network() {
    let faults = faults(&sources());
    assert!(faults.is_empty(), "see the orders in lib.rs and protocol/mod.rs:\n{}", faults.join("\n"));
}

#[test]
fn every_module_has_its_place_in_the_order() {
    let sources = sources();
    let mut lists = [documented_layers(&sources["lib.rs"]), declared_modules(&sources["lib.rs"])];
    lists.iter_mut().for_each(|list| list.sort());
    assert_eq!(lists[0], lists[1]);

    let protocols = declared_modules(&sources["protocol/mod.rs"]);
    for file in sources.keys().filter_map(|file| file.strip_prefix("protocol/")).filter(|&file| file != "mod.rs") {
        assert!(protocols.contains(&file.split(['/', '.']).next().unwrap()), "protocol/{file}");
    }
}

#[test]
fn a_planted_fault_is_found() {
    let roots: Sources =
        sources().into_iter().filter(|(file, _)| file == "lib.rs" || file == "protocol/mod.rs").collect();
    let faults_with = |file: &str, text: &str| {
        let mut sources = roots.clone();
        sources.insert(file.into(), text.into());
        faults(&sources)
    };
    for (file, text, import) in [
        ("memory/planted.rs", "use crate::runtime::Job;", "runtime::Job"),
        ("memory/planted.rs", "use crate::{conduit::Rma, progress::{Engine}};", "progress::Engine"),
        ("memory/planted.rs", "fn f() { let job: crate::runtime::Job; }", "runtime::Job"),
        ("memory/planted.rs", "use super::super::transport;", "transport"),
        ("memory/mod.rs", "mod tests { use super::super::*; }", "*"),
        ("protocol/rma/mod.rs", "use super::am::Am;", "protocol::am::Am"),
        ("protocol/rma/planted.rs", "use crate::protocol::attach;", "protocol::attach"),
    ] {
        assert_eq!(faults_with(file, text), [format!("{file} imports {import}")]);
    }
    for text in ["fn gex_Init() {}", "// GEX_FLAG_IMMEDIATE", "fn gasnet_exit() {}", "struct OfiKey;", "// On RoCE."] {
        assert_eq!(faults_with("memory/planted.rs", text).len(), 1, "{text}");
    }
    let allowed = "/// See [`crate::runtime`].\nuse crate::topology::Target; mod tests { use super::*; }";
    assert_eq!(faults_with("memory/mod.rs", allowed), [""; 0]);
}
