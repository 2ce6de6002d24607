//! The headers' inline paths hold their fences on aarch64 and ppc64le, and pay for none on x86-64.

use std::collections::HashMap;

use gasnet_test_harness::{Job, Processor, scratch, source_root};

/// Accesses and fences that must follow each other, with no other between them, in each function of `inline_paths.c`.
const EXPECTED: [(&str, &str); 22] = [
    ("put", "store release"),
    ("put_nb", "store release"),
    ("put_nbi", "store release"),
    ("put_block", "copy release"),
    ("get", "load acquire"),
    ("get_nb", "copy acquire"),
    ("get_nbi", "copy acquire"),
    ("ad_set", "store release"),
    ("ad_set_release", "release store release"),
    ("ad_get_acquire", "load acquire"),
    ("ad_add", "update release"),
    ("ad_add_both", "release update release"),
    ("ad_swap_both", "release update release"),
    ("block_until", "acquire"),
    ("wmb", "store release store"),
    ("rmb", "load acquire load"),
    ("mb", "store full load"),
    ("tools_set_release", "release store"),
    ("tools_read_acquire", "load acquire"),
    ("tools_add_both", "release update acquire"),
    ("tools_swap_full", "full update full"),
    ("tools_lock", "update acquire"),
];

/// The instructions of each function. `tool` gives the target's `gcc` or `objdump`.
fn disassemble(tool: impl Fn(&str) -> Job, flags: &[&str]) -> HashMap<String, Vec<String>> {
    let folder = scratch();
    let object = folder.path().join("inline_paths.o");
    let headers = Processor::Aarch64.install().pkg_config(&["--cflags", "gasnet-smp-par"]);
    let compile = tool("gcc").args(headers).args(["-O2", "-Wall", "-Wextra", "-Werror", "-fno-ipa-icf"]).args(flags);
    let source = source_root().join("tests/cross/programs/inline_paths.c");
    compile.arg("-c").arg(source).arg("-o").arg(&object).run().assert_status(0);
    let listing = tool("objdump").args(["-dr", "--no-show-raw-insn", "--no-addresses"]).arg(object).run();
    let functions = listing.assert_status(0).stdout.split("\n<").filter_map(|text| text.split_once(">:\n"));
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    functions.map(|(name, body)| (name.into(), body.lines().map(words).collect())).collect()
}

/// What an instruction does to memory other than the stack. A fence counts as any that it is strong enough for.
fn roles(instruction: &str) -> &'static [&'static str] {
    let mnemonic = instruction.split(' ').next().unwrap_or_default();
    match mnemonic {
        _ if instruction.contains("[sp") || instruction.contains("(r1)") => &[],
        _ if instruction.starts_with("R_") && instruction.contains("memcpy") => &["copy"],
        "dmb" if instruction == "dmb ish" => &["full", "release", "acquire"],
        "dmb" if instruction == "dmb ishld" => &["acquire"],
        "hwsync" | "sync" => &["full", "release", "acquire"],
        "lwsync" => &["release", "acquire"],
        "stxr" | "stwcx." | "stdcx." => &["update"],
        "ldr" | "ldp" | "ld" | "ldx" | "lwz" | "lwzx" | "lwa" => &["load"],
        "str" | "stp" | "std" | "stdx" | "stw" | "stwx" => &["store"],
        _ => &[],
    }
}

#[test]
fn each_inline_path_has_its_fences_in_their_places() {
    for processor in Processor::ALL {
        // By default gcc calls a helper for each update, which then chooses the instructions.
        let flags: &[&str] = if processor == Processor::Aarch64 { &["-mno-outline-atomics"] } else { &[] };
        let functions = disassemble(|name| processor.tool(name), flags);
        for (name, expected) in EXPECTED {
            let (code, expected) = (&functions[name], Vec::from_iter(expected.split(' ')));
            let found = Vec::from_iter(code.iter().map(|line| roles(line)).filter(|roles| !roles.is_empty()));
            let matches = |run: &[&[&str]]| run.iter().zip(&expected).all(|(roles, role)| roles.contains(role));
            let is_found = found.windows(expected.len()).any(matches);
            assert!(is_found, "{name} lacks {expected:?} on {processor:?}:\n{}", code.join("\n"));
        }
    }
}

#[test]
fn x86_64_locks_only_for_an_update_or_a_full_fence() {
    let functions = disassemble(|name| Job::new(name), &[]);
    for (name, expected) in EXPECTED {
        let is_dear = |line: &&String| {
            line.starts_with("lock") || line.contains("fence") || line.starts_with("xchg") && line.contains('(')
        };
        let allowed = usize::from(expected.contains("update") || expected.contains("full"));
        let code = &functions[name];
        assert_eq!(code.iter().filter(is_dear).count(), allowed, "{name}:\n{}", code.join("\n"));
    }
}
