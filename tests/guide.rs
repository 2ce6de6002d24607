//! The program that `docs/guide.md` spells out.

use std::fs;

use gasnet_testkit::{Network, Program, scratch};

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
