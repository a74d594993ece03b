use std::os::unix::fs::MetadataExt;

use crate::support::{Run, Scratch, program, quoted, shared};
use crate::{DRAGONFLY, TREE, generated, hostile, routed, with_entry};

/// The page as a browser has it after its script has run, without the scripts.
fn rendered(scratch: &Scratch, address: &str) -> Option<String> {
    let is_root = scratch.path("").metadata().unwrap().uid() == 0;
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --user-data-dir=profile --enable-logging=stderr --dump-dom";
    let mut command = scratch.command(program("chromium")?, flags);
    command
        .args(is_root.then_some("--no-sandbox"))
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=5000"]);
    let run = Run::of(command.arg(format!("file://{}#{address}", scratch.path("r.html").display()))).exits(0);
    // Script errors, and whatever the page's policy blocks, go to the console.
    assert!(!run.stderr.contains("CONSOLE"), "{}", run.stderr);
    Some(run.stdout.split("<script type").next().unwrap().to_owned())
}

fn marks(page: &str) -> usize {
    page.matches("<rect class=\"node").count()
}

#[test]
fn a_path_is_traced_and_names_stay_text() {
    let scratch = hostile();
    scratch.lanewright("route f.topo -o out").exits(0);
    scratch.lanewright("report out -o r.html").exits(0);
    let source = scratch.read("r.html");
    assert_eq!((source.matches("<script").count(), source.matches("<!--").count()), (2, 0));
    assert!(!source.contains("src=") && !source.contains("href=") && !source.contains("url("));
    let Some(page) = rendered(&scratch, "from=%3Cscript&to=node00015") else { return };
    assert!(page.contains("<title>out – lanewright</title>"));
    assert!(
        page.contains("&lt;/script&gt;&lt;!-- → node00015 HCA-1: delivered through 5 switches."),
        "{page}"
    );
    assert_eq!((marks(&page), page.matches("class=\"route path\"").count()), (20, 1));
    assert!(page.contains("Load under all-to-all traffic") && page.contains("mean latency"));
}

#[test]
fn a_credit_loop_and_a_loss_are_marked() {
    let scratch = routed(DRAGONFLY, "");
    scratch.write("tables", with_entry(&scratch.read("out/lfts.dump"), "Unicast", 36 + 72, 255));
    scratch.lanewright("report f.topo --lfts tables -o r.html").exits(0);
    let Some(page) = rendered(&scratch, "from=node00000&to=108") else { return };
    assert!(page.contains("class=\"route loop\"") && page.contains("class=\"mark error\""));
    assert!(page.contains("node00071 HCA-1: lost at"), "{page}");
}

#[test]
fn every_shape_is_drawn_with_or_without_tables() {
    for (shape, switches) in [("kns -k 3 -n 3", 54), ("torus --dims 5,4 -p 1", 20)] {
        let scratch = generated(shape);
        scratch.lanewright("report f.topo -o r.html").exits(0);
        let Some(page) = rendered(&scratch, "from=node00003") else { return };
        assert_eq!((marks(&page), page.matches("chosen\"").count()), (switches, 1), "{shape}");
        assert!(!page.contains("NaN"));
    }
}

#[test]
fn a_large_tree_is_folded() {
    let (Some(dump), scratch) = (shared("fabrics/selene-compute.topo.xz"), Scratch::new()) else { return };
    scratch.lanewright(&format!("route {} -o out --emit bundle", quoted(&dump))).exits(0);
    scratch.lanewright("report out -o r.html").exits(0);
    assert!(scratch.read("r.html").len() < 2 << 20);
    let Some(page) = rendered(&scratch, "") else { return };
    assert!((20..100).contains(&marks(&page)), "{}", marks(&page));
    let page = rendered(&scratch, "from=luna-0001&to=luna-0350").unwrap();
    assert!(page.contains("delivered through 5 switches"));
}

#[test]
fn saved_simulations_are_plotted() {
    let scratch = routed(TREE, "");
    scratch.lanewright("simulate out --duration 20us -o results").exits(0);
    scratch.lanewright("report out --plots results -o r.html").exits(0);
    assert!(scratch.read("r.html").contains("throughput-over-time"));
    scratch.lanewright("report results -o r.html").exits(2).says("--plots");
    scratch.lanewright("report out --no-simulate -o r.html").exits(0);
    assert!(!scratch.read("r.html").contains("<h2>Simulation"));
    scratch.lanewright("report out -o missing/r.html").exits(2).says("missing/r.html");
}
