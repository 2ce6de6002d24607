use std::env;

fn main() {
    let include = env::var("DEP_GASNET_INCLUDE").unwrap();
    cc::Build::new()
        .file(env::var("SOURCE").unwrap() + "/examples/word_count.c")
        .include(&include)
        .include(format!("{include}/ofi-conduit"))
        .define("GASNET_PAR", None)
        .compile("word_count");
}
