//! The program that `docs/guide.md` spells out, and those of `examples/`.

use std::fs;

use gasnet_test_harness::{Network, Program, scratch};

#[test]
fn the_guides_blocks_are_a_working_program() {
    let blocks = include_str!("../docs/guide.md").split("```c\n").skip(1);
    let directory = scratch();
    let source = directory.path().join("guide.c");
    fs::write(&source, blocks.map(|block| block.split_once("```").unwrap().0).collect::<String>()).unwrap();
    for (program, network) in [(Program::new(&source), Network::Smp), (Program::new(&source).cxx(), Network::OfiMixed)]
    {
        program.job(network, 3).run().assert_success().assert_says(&["all well on 3 ranks"]);
    }
}

#[test]
fn every_rank_says_hello() {
    let outcome = Program::new("examples/hello.c").job(Network::Smp, 2).run();
    outcome.assert_success().assert_says(&["rank 0 of 2", "rank 1 of 2"]);
}

#[test]
fn heat_spreads_as_the_binomial_distribution_on_any_number_of_ranks() {
    let peak: f64 = (1..=100).map(|step| 1.0 - 0.5 / f64::from(step)).product();
    let expected = format!("the total is 1000.000 and the peak {:.3}", 1000.0 * peak);
    for (network, ranks) in [(Network::Smp, 1), (Network::Smp, 4), (Network::OfiMixed, 3)] {
        Program::new("examples/heat.c").job(network, ranks).run().assert_success().assert_says(&[&expected]);
    }
}

#[test]
fn words_are_counted_or_the_file_is_refused() {
    let directory = scratch();
    let file = directory.path().join("text");
    fs::write(&file, "One fish,\r\ntwo FISH\n\nred fish. One").unwrap();
    let counting = |path| Program::new("examples/word_count.c").job(Network::Smp, 3).arg(path).run();
    counting(&*file).assert_success().assert_says(&["     3 fish\n     2 one\n     1 red\n     1 two\n"]);
    counting(directory.path()).assert_failure().assert_says(&["Is a directory"]);
}
