//! The project's own best figures on generated fabrics. A worse one fails; a better one belongs here.

use crate::support::Scratch;

/// The arguments of `generate` and of `route`, then `max_load` and `bisection`.
const PINNED: &[(&str, &str, u64, f64)] = &[
    ("fat-tree --radix 36 --levels 2", "", 630, 0.6638),
    ("fat-tree --radix 36 --levels 2 --fail 3 --shuffle", "", 756, 0.6348),
    ("fat-tree --radix 24 --levels 3 --fail 1 --shuffle", "", 3804, 0.4989),
    ("fat-tree --radix 16 --levels 3 --fail 5 --shuffle", "", 1664, 0.489),
    ("fat-tree-slimmed", "", 528, 0.443),
    ("gpu-rails", "--fail leaf0:33", 512, 0.6842),
    ("dragonfly-1056", "", 1040, 0.465),
    ("dragonfly -p 4 -a 8 -g 4 --fail 2 --shuffle", "", 1200, 0.4535),
    ("dragonfly -p 2 -a 6 -g 3", "--vls 1", 266, 0.5656),
    ("dragonfly-parallel", "", 272, 0.5761),
    ("dragonfly-plus-80", "", 76, 0.6249),
    ("kns -k 16 -n 2", "", 240, 0.6551),
    ("kns -k 8 -n 2", "--vls 1", 112, 0.6087),
    ("kns -k 16 -n 2 --fail 2 --shuffle", "", 296, 0.5998),
    ("torus-128", "", 128, 0.5335),
    ("torus --dims 5,6 -p 2", "", 112, 0.4324),
    ("torus --dims 5,6 -p 2", "--vls 2", 96, 0.4388),
    ("hyperx-256", "", 256, 0.5355),
    ("random --switches 64 --degree 6 -p 4", "", 572, 0.3412),
    ("random --switches 64 --degree 6 -p 4", "--vls 2", 480, 0.3604),
];

#[test]
fn no_figure_is_worse_than_its_best() {
    let scratch = Scratch::new();
    let mut worse = Vec::new();
    for &(fabric, flags, max_load, bisection) in PINNED {
        scratch.lanewright(&format!("generate {fabric} -o f.topo")).exits(0);
        let json = scratch.lanewright(&format!("route f.topo {flags} --dry-run --json")).exits(0).json();
        let load = &json["load"];
        if load["max_load"].as_u64().unwrap() > max_load || load["bisection"].as_f64().unwrap() < bisection {
            worse.push(format!("{fabric} {flags}: {load} against {max_load} and {bisection}"));
        }
    }
    assert!(worse.is_empty(), "{worse:#?}");
}
