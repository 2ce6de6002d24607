fn main() {
    println!("cargo::rerun-if-changed=src/beyond_rust.c");
    println!("cargo::rerun-if-changed=include");
    cc::Build::new().file("src/beyond_rust.c").include("include").warnings_into_errors(true).compile("gasnet_tools_c");
}
