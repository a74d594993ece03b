//! The HTML report, as a browser shows it.

use itertools::Itertools;

use crate::browser::{Browser, HEIGHT};
use crate::support::{Scratch, quoted, shared};
use crate::{DRAGONFLY, TREE, generated, hostile, routed, with_entry};

const MARKS: &str = "rect.node";

fn page(scratch: &Scratch, arguments: &str, address: &str) -> Option<Browser> {
    scratch.lanewright(&format!("report {arguments} --no-simulate -o r.html")).exits(0);
    Browser::open(scratch, address)
}

fn tile(browser: &mut Browser, name: &str) -> String {
    let found =
        format!("[...document.querySelectorAll('.tile')].find(own => own.lastChild.data === {name:?})");
    browser.ask(&format!("{found}.className + ' ' + {found}.firstChild.textContent")).as_str().unwrap().into()
}

fn is_inside(inner: [f64; 4], outer: [f64; 4]) -> bool {
    inner[0] >= outer[0] && inner[1] >= outer[1] && inner[2] <= outer[2] && inner[3] <= outer[3]
}

/// What is pointed out, and the start of the answer, are on the screen.
#[track_caller]
fn assert_in_sight(browser: &mut Browser) {
    let (frame, details) = (browser.boxes("#frame")[0], browser.boxes("#details")[0]);
    let window = [frame[0], frame[1].max(0.0), frame[2], frame[3].min(HEIGHT)];
    let chosen = browser.boxes(".node.chosen");
    assert!(!chosen.is_empty() && chosen.iter().all(|&own| is_inside(own, window)), "{chosen:?} {window:?}");
    assert!(details[1] >= 0.0 && details[1] < HEIGHT - 100.0, "{details:?}");
}

#[track_caller]
fn assert_no_overprint(browser: &mut Browser) {
    for [a, b] in browser.boxes("#drawing text").into_iter().array_combinations() {
        assert!(
            a[2].min(b[2]) - a[0].max(b[0]) < 2.0 || a[3].min(b[3]) - a[1].max(b[1]) < 3.0,
            "{a:?} {b:?}"
        );
    }
}

#[test]
fn a_path_is_traced_and_names_stay_text() {
    let scratch = hostile();
    scratch.lanewright("route f.topo -o out").exits(0);
    scratch.lanewright("job add out '</script><b>' --nodes 'node0000[4-9]'").exits(0);
    scratch.lanewright("report out -o r.html").exits(0);
    let source = scratch.read("r.html");
    assert_eq!((source.matches("<script").count(), source.matches("<!--").count()), (2, 0));
    assert!(!source.contains("src=") && !source.contains("href=") && !source.contains("url("));
    assert!(source.contains("Load under all-to-all traffic") && source.contains("mean latency"));
    let Some(mut browser) = Browser::open(&scratch, "from=%3Cscript&to=node00015") else { return };
    assert_eq!(browser.ask("document.title"), "out – lanewright");
    assert!(browser.details().contains("</script><!-- → node00015 HCA-1: delivered through 5 switches."));
    assert_eq!((browser.count(MARKS), browser.count(".route.path")), (20, 1));
    assert_eq!(tile(&mut browser, "verdict"), "tile good passes");
    browser.click("li[data-job]");
    assert!(browser.details().contains("</script><b>: 6 servers") && browser.count(".route.path") > 4);
    assert_in_sight(&mut browser);
}

#[test]
fn a_credit_loop_is_numbered_and_a_loss_is_marked() {
    let scratch = routed(DRAGONFLY, "");
    scratch.write("tables", with_entry(&scratch.read("out/lfts.dump"), "Unicast", 36 + 72, 255));
    let Some(mut browser) = page(&scratch, "f.topo --lfts tables", "from=node00000&to=108") else { return };
    assert!(browser.details().contains("node00071 HCA-1: lost at"));
    assert!(browser.count(".route.loop") == 1 && browser.count(".mark.error") > 0);
    assert_eq!(
        [tile(&mut browser, "verdict"), tile(&mut browser, "credit loop")],
        ["tile bad fails", "tile bad found"]
    );
    browser.click("li.loop");
    let steps = browser.details().matches("(VL 0)").count();
    assert_eq!(browser.texts("text.step"), (1..=steps).map(|step| step.to_string()).collect_vec());
    assert_no_overprint(&mut browser);
    assert_in_sight(&mut browser);
    browser.screenshot("loop");
}

#[test]
fn the_page_agrees_with_verify_on_vl_15_and_on_adaptive_loops() {
    let scratch = routed(DRAGONFLY, "");
    scratch.write("lanes", scratch.read("out/sl2vl.dump").replace(": 1 ", ": 15 "));
    let tables = "f.topo --lfts out/lfts.dump --sl2vl lanes";
    scratch.lanewright(&format!("verify {tables}")).exits(1).says("dropped on VL 15");
    let Some(mut browser) = page(&scratch, tables, "") else { return };
    for target in ["node00001", "node00033", "node00071"] {
        let traced = scratch.lanewright(&format!("trace {tables} node00000 {target}"));
        let shown = browser.search("node00000", target);
        assert_eq!(
            shown.contains("dropped on VL 15"),
            traced.status == 1,
            "{shown}\n{traced:?}",
            traced = (&traced.stdout, &traced.stderr)
        );
        assert_eq!(traced.status == 0, target != "node00071");
    }
    drop(browser);
    let scratch = crate::adaptive::with_a_loop();
    let mut browser = page(&scratch, "f.topo --lfts out/lfts.dump --far t.far", "").unwrap();
    assert_eq!(
        [tile(&mut browser, "verdict"), tile(&mut browser, "credit loop")],
        ["tile bad fails", "tile bad with adaptive routing"]
    );
}

#[test]
fn every_shape_is_drawn_with_or_without_tables() {
    for (shape, switches) in [("kns -k 3 -n 3", 54), ("torus --dims 5,4 -p 1", 20)] {
        let scratch = generated(shape);
        let Some(mut browser) = page(&scratch, "f.topo", "from=node00003") else { return };
        assert_eq!((browser.count(MARKS), browser.count(".chosen")), (switches, 1), "{shape}");
        assert_eq!(browser.ask("svg.innerHTML.includes('NaN')"), false);
    }
}

#[test]
fn an_opened_group_has_its_labels() {
    let scratch = generated("dragonfly -p 1 -a 8 -g 4");
    let Some(mut browser) = page(&scratch, "f.topo", "") else { return };
    browser.click(".node.fold");
    browser.screenshot("group");
    assert_eq!(browser.texts("#drawing text").iter().filter(|text| text.contains("switch")).count(), 8);
}

#[test]
fn labels_keep_what_differs_and_search_finds_every_form() {
    let (Some(dump), scratch) = (shared("fabrics/avakas/fabric.topo"), Scratch::new()) else { return };
    let Some(mut browser) = page(&scratch, &quoted(&dump), "") else { return };
    let labels = browser.texts("#drawing text");
    assert!(
        labels.len() == 25 && labels.iter().all_unique() && labels.contains(&"L107".into()),
        "{labels:?}"
    );
    browser.screenshot("labels");
    let own = browser.ask("({name, guid, lid} = hosts[0].at, [name, guid, guid.slice(2), `${lid}`])");
    for text in own.as_array().unwrap() {
        let details = browser.search(text.as_str().unwrap(), "");
        assert!(
            details.starts_with(own[0].as_str().unwrap()) && details.contains("HCA-1\t4xQDR"),
            "{text}: {details}"
        );
        assert_in_sight(&mut browser);
    }
    let count = browser.ask("hosts.filter(host => host.name.includes('node0')).length").as_u64().unwrap();
    let found = browser.search("node0", "");
    assert!(count > 50 && found.starts_with(&format!("{count} matches")), "{count} {found:.99}");
    assert_eq!(browser.count("#details tr"), count + 1);
}

#[test]
fn a_large_tree_is_folded_and_answers_to_mouse_and_keys() {
    let (Some(dump), scratch) = (shared("fabrics/selene-compute.topo.xz"), Scratch::new()) else { return };
    scratch.lanewright(&format!("route {} -o out --emit bundle", quoted(&dump))).exits(0);
    let Some(mut browser) = page(&scratch, "out", "") else { return };
    assert!(scratch.read("r.html").len() < 2 << 20);
    let folded = browser.count(MARKS);
    assert!((20..100).contains(&folded), "{folded}");

    browser.ask("$('reset').focus()");
    ["Tab", "ArrowRight", "ArrowRight", "Enter"].into_iter().for_each(|key| browser.press(key));
    assert!(browser.count(MARKS) > folded);
    browser.press("Enter");
    assert!(browser.details().contains("GUID 0x"));
    browser.press("Escape");
    assert_eq!(browser.count(MARKS), folded);

    assert!(
        browser
            .search("luna-0001", "luna-0350")
            .contains("delivered through 5 switches. “luna-0001” also matches")
    );
    browser.click("li[data-at]");
    assert_in_sight(&mut browser);
    browser.screenshot("finding");
    let [left, top, right, _] =
        browser.boxes(".opened").into_iter().find(|own| own[3] > 0.0 && own[1] < HEIGHT).unwrap();
    let (marks, start) = (browser.count(MARKS), (left.max(100.0).min(right) + 1.0, top + 3.0));
    let before = browser.ask("view.box");
    browser.drag(&[start, (start.0 + 30.0, start.1), (start.0 + 60.0, start.1)]);
    assert!(browser.count(MARKS) == marks && browser.ask("view.box") != before);

    browser.click("#busiest");
    assert!(browser.details().contains("11010") && browser.count(".route.hot") > 0);
    assert_in_sight(&mut browser);
    browser.screenshot("busiest");
    browser.click("tr[data-loads]");
    assert!(browser.details().contains("to 11010 host pairs"));
    browser.click("#reset");
    let line = browser.ask("(({from, to}) => (({x, y}) => [x, y])(new DOMPoint((from.x + to.x) / 2, (from.y + to.y) / 2).matrixTransform(svg.getScreenCTM())))(view.lines.at(-1))");
    browser.drag(&[(line[0].as_f64().unwrap(), line[1].as_f64().unwrap())]);
    assert!(browser.details().contains("11010"));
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
