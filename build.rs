//! `include_dir!` tells cargo of the files that it has seen, but not of a new one.

fn main() {
    for folder in ["routing-engines", "scenarios", "topologies"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
