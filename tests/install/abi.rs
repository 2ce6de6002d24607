//! What a program that was built earlier needs of a later library.

use std::collections::BTreeSet;
use std::fs;

use gasnet_test_harness::{Job, Network, Program, install, source_root};

use crate::{output_of, program_source, read, words};

fn preprocessed_headers(flag: &str) -> String {
    let headers = ["gasnet.h", "gasnet_tools.h", "gasnet_coll.h", "gasnet_vis.h", "gasnet_ratomic.h", "gasnet_mk.h"];
    let preprocess = Job::new(install().bin("gasnetcc")).args(words("--threads=par -E -xc /dev/null")).arg(flag);
    output_of(preprocess.args(headers.map(|header| format!("-include{header}"))))
}

/// As in "ABI 1".
fn abi() -> String {
    let macros = preprocessed_headers("-dM");
    macros
        .lines()
        .find_map(|line| line.strip_prefix("#define GASNETRS_").filter(|rest| rest.starts_with("ABI ")))
        .unwrap()
        .into()
}

/// Our types and variables, each as the one line of C that declares it.
fn declared_layouts() -> BTreeSet<String> {
    let text = preprocessed_headers("-P");
    let (mut statements, mut current, mut depth) = (Vec::new(), String::new(), 0);
    for letter in text.lines().filter(|line| !line.starts_with('#')).flat_map(|line| line.chars().chain([' '])) {
        current.push(letter);
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        let ends_function = letter == '}'
            && !current.trim_start().starts_with("typedef")
            && current.split('{').next().is_some_and(|head| head.contains('('));
        if depth == 0 && (letter == ';' || ends_function) {
            statements.push(std::mem::take(&mut current).split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }
    let is_layout = |line: &String| match line.split(' ').next() {
        Some("typedef") => true,
        Some("struct" | "union") => line.ends_with("};"),
        Some("extern") => !line.contains('(') || line.contains("(*"),
        _ => false,
    };
    statements.into_iter().filter(is_layout).filter(|line| line.contains("gasnet") || line.contains("gex_")).collect()
}

#[test]
fn a_layout_changes_only_with_the_abi() {
    let (path, abi, declared) = (source_root().join("tests/install/layouts.txt"), abi(), declared_layouts());
    let pinned = read(&path);
    if let Some(layouts) = pinned.strip_prefix(&format!("{abi}\n")) {
        let changed: Vec<_> = layouts.lines().filter(|line| !declared.contains(*line)).collect();
        assert!(changed.is_empty(), "programs of {abi} hold these layouts, so raise GASNETRS_ABI: {changed:#?}");
    }
    let current: String = [abi].into_iter().chain(declared).map(|line| line + "\n").collect();
    if std::env::var_os("REGENERATE").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(read(&path) == current, "layouts.txt lacks a new type or ABI: run this test with REGENERATE=1");
}

#[test]
fn the_shared_object_exports_the_abi_and_nothing_else() {
    let prefix = &install().prefix;
    let symbols = output_of(Job::new("nm").args(words("-D --defined-only -j")).arg(prefix.join("lib/libgasnet.so.1")));
    let exported: BTreeSet<_> = symbols.lines().filter(|symbol| !symbol.starts_with("GASNET_RS_")).collect();
    let pinned = read(source_root().join("tests/install/exports.txt"));
    let lost: Vec<_> = pinned.lines().filter(|symbol| !exported.contains(symbol)).collect();
    assert!(!pinned.is_empty() && lost.is_empty(), "programs that were linked earlier need {lost:?}");

    let text = preprocessed_headers("-dD");
    let mut declared: BTreeSet<_> = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    // A debugger clears this to let a frozen rank go on.
    declared.insert("gasnet_frozen");
    let is_abi = |symbol: &str| symbol.split_once("@@GASNET_RS_").is_some_and(|(name, _)| declared.contains(name));
    let strays: Vec<_> = exported.iter().filter(|symbol| !is_abi(symbol)).collect();
    assert!(strays.is_empty(), "these lack a version, or are in no header: {strays:?}");
}

#[test]
fn headers_of_another_abi_are_refused_with_both_versions() {
    let program = Program::new(program_source("which_library.c")).flag("-DGASNETRS_ABI=77");
    program.job(Network::Smp, 2).run().assert_failure().assert_says(&["built for ABI 77", &format!("has {}", abi())]);
}
