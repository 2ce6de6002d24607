//! The bindings of verbs and libfabric were generated on x86-64. Each target's C compiler gives the sizes, offsets and
//! constants of the real headers, and its Rust compiler asserts them.

use std::fs;
use std::path::PathBuf;

use gasnet_test_harness::{Processor, scratch, source_root};

/// Pairs of expressions, in C and in Rust, for all that bindgen's output names.
fn facts(bindings: &str) -> Vec<(String, String)> {
    let mut facts = Vec::new();
    for item in bindings.split("\npub ") {
        let words = Vec::from_iter(item.split([' ', ':']).take(2));
        let body = item.split("\n}").next().unwrap_or_default();
        match words[..] {
            ["const", name] => facts.push((name.into(), format!("{name} as u64"))),
            // C has no name for a nested type, and the others here are only pointed to.
            [_, name]
                if name.contains("__bindgen")
                    || ["opaque_blob", "_unused:", " _address:"].iter().any(|mark| body.contains(mark)) => {}
            [kind @ ("struct" | "union"), name] if !name.starts_with("__") => {
                facts.push((format!("sizeof({kind} {name})"), format!("size_of::<{name}>() as u64")));
                let fields = body.lines().filter_map(|line| Some(line.strip_prefix("    pub ")?.split_once(':')?.0));
                facts.extend(fields.filter(|field| !field.contains("bindgen")).map(|field| {
                    let in_c = format!("offsetof({kind} {name}, {})", field.trim_end_matches('_'));
                    (in_c, format!("std::mem::offset_of!({name}, {field}) as u64"))
                }));
            }
            _ => {}
        }
    }
    facts
}

fn libc_crate(processor: Processor) -> PathBuf {
    let files = fs::read_dir(processor.dependencies()).unwrap().map(|entry| entry.unwrap().path());
    let is_libc = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("liblibc-");
    files.filter(is_libc).find(|path| path.extension().is_some_and(|extension| extension == "rlib")).unwrap()
}

fn compare(bindings: &str, headers: &[&str]) {
    let bindings = source_root().join(bindings);
    let facts = facts(&fs::read_to_string(&bindings).unwrap());
    assert!(facts.len() > 300, "bindgen's output is no longer understood");
    let folder = scratch();
    let file = |name| folder.path().join(name);
    let includes: String = headers.iter().map(|header| format!("#include <{header}>\n")).collect();
    let values: String = facts.iter().map(|(in_c, _)| format!("{in_c},\n")).collect();
    fs::write(file("facts.c"), format!("#include <stddef.h>\n{includes}const long facts[] = {{\n{values}}};")).unwrap();
    for processor in Processor::ALL {
        let tool = |name| processor.tool(name).directory(folder.path());
        tool("gcc").args(["-c", "-fdata-sections", "-idirafter", "/usr/include", "facts.c"]).run().assert_status(0);
        tool("objcopy").args(["-Obinary", "-j.rodata.facts", "facts.o", "facts"]).run().assert_status(0);
        let bytes = fs::read(file("facts")).unwrap();
        assert_eq!(bytes.len(), 8 * facts.len());
        let values = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let claims =
            facts.iter().zip(values).map(|((_, rust), value)| format!("const _: () = assert!({rust} == {value});\n"));
        let source = format!("#[path = {bindings:?}] mod sys;\nuse sys::*;\n{}", String::from_iter(claims));
        fs::write(file("facts.rs"), source).unwrap();
        let rustc =
            processor.rust_tool(&["rustc", "--edition=2024", "--crate-type=lib", "--emit=metadata", "facts.rs"]);
        let rustc = rustc.arg(format!("--extern=libc={}", libc_crate(processor).display()));
        rustc.directory(folder.path()).run().assert_status(0);
    }
}

#[test]
fn those_of_verbs_match_the_headers() {
    compare("ibv-conduit/src/verbs/sys.rs", &["infiniband/verbs.h"]);
}

#[test]
fn those_of_libfabric_match_the_headers() {
    compare("ofi-conduit/src/fabric/sys.rs", &["rdma/fi_atomic.h", "rdma/fi_cm.h", "rdma/fi_errno.h", "rdma/fi_rma.h"]);
}
