//! How other projects' recipes and build systems look for the original, and drive its makefiles.

use std::collections::HashMap;

use gasnet_test_harness::{Job, Network, Program, install, scratch};

use crate::{make_expands, output_of, program_source, read, words};

#[test]
fn a_search_for_the_originals_files_and_symbols_finds_ours() {
    let (directory, prefix) = (scratch(), &install().prefix);
    let config = read(prefix.join("include/gasnet_config.h"));
    for part in ["MAJOR 2025", "MINOR 8", "PATCH 0"] {
        assert!(config.contains(&format!("\n#define GASNET_RELEASE_VERSION_{part}\n")), "{config}");
    }
    let compile = Job::new(install().bin("gasnetcc")).args(words("--conduit=udp -xc - -lamudp"));
    let compile = compile.directory(directory.path());
    output_of(compile.clone().input("char gasnetc_AMPoll(); int main(void) { return gasnetc_AMPoll(); }"));
    output_of(compile.input(
        "#include <udp-conduit/gasnet_core.h>\nint main(void) { return gex_Client_Init(0, 0, 0, 0, 0, 0, 0); }",
    ));
    let idents = Job::new(install().bin("ident")).arg(directory.path().join("a.out"));
    idents.run().assert_status(0).assert_says(&["$GASNetConduitName: UDP $\n", "$GASNetThreadModel: GASNET_PAR $\n"]);
}

#[test]
fn private_names_that_clients_use_work() {
    let outcome = Program::new(program_source("private_names.c")).job(Network::Smp, 3).run();
    outcome.assert_failure().assert_says(&["all 3 ranks came this far"]);
}

#[test]
fn a_reader_of_plain_assignments_agrees_with_make() {
    fn expand(text: &str, values: &HashMap<&str, &str>) -> String {
        let Some((before, (name, after))) = text.split_once("$(").and_then(|(a, b)| Some((a, b.split_once(')')?)))
        else {
            return text.into();
        };
        [before, &expand(values.get(name).unwrap_or(&""), values), &expand(after, values)].concat()
    }
    for fragment in ["ofi-conduit/ofi-par.mak", "gasnet_tools-seq.mak"] {
        let path = install().prefix.join("include").join(fragment);
        let text = read(&path);
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut values: HashMap<_, _> = lines.map(|line| line.split_once(" = ").expect(line)).collect();
        values.insert("MANUAL_LIBS", "-lmine");
        let all: String = values.keys().map(|name| format!("$({name}) ")).collect();
        let (ours, makes) = (expand(&all, &values), make_expands(&path, &all, &["MANUAL_LIBS=-lmine"]));
        assert!(ours.split_whitespace().eq(makes.split_whitespace()), "{ours}\n{makes}");
        assert_eq!(ours.matches("-lmine").count(), 2, "{ours}");
    }
}
