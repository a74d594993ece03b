//! Input past a stated limit is refused, by a process that is short of memory and of time.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;

use crate::support::{BINARY, Run, Scratch};

/// With 256 MiB, and killed after 20 s of processor time. Obeying the input would take far more.
#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &str, sign: &str) {
    let script = format!("ulimit -c 0 -d 262144 -t 20; exec \"$0\" {arguments}");
    let mut shell = scratch.command("bash", "-c");
    Run::of(shell.args([&script, BINARY]).env("RAYON_NUM_THREADS", "2")).exits(2).says(sign);
    assert!(!scratch.path("out").exists());
}

/// `start`, and then 4 GiB of `line`, in a few megabytes.
fn bomb(start: &str, line: &str) -> Vec<u8> {
    let packed = |text: &str| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        packer.write_all(text.as_bytes()).unwrap();
        packer.finish().unwrap()
    };
    [packed(start), packed(&line.repeat((1 << 20) / line.len())).repeat(4096)].concat()
}

#[test]
fn file_size() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree-128 -o f.topo").exits(0);
    File::create(scratch.path("huge.toml")).unwrap().set_len(129 << 30).unwrap();
    assert_refused(&scratch, "route huge.toml -o out", "more than 2048 MiB");
    assert_refused(&scratch, "verify f.topo --lfts huge.toml", "more than 131072 MiB");
    assert_refused(&scratch, "simulate huge.toml -o out", "more than 64 MiB");
    assert_refused(&scratch, "route f.topo --engine huge.toml -o out", "more than 64 MiB");
}

#[test]
fn line_length() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree-128 -o f.topo").exits(0);
    assert_refused(&scratch, "route /dev/zero -o out", "a line of more than 65536 bytes");
    scratch.write("line.gz", bomb("", "x"));
    assert_refused(&scratch, "verify f.topo --lfts line.gz", "a line of more than 65536 bytes");
    assert_refused(&scratch, "verify f.topo --lfts - < line.gz", "a line of more than 65536 bytes");
}

#[test]
fn decompressed_size() {
    let scratch = Scratch::new();
    let comment = format!("#{:1022}\n", "");
    scratch.write("bomb.toml", bomb("", &comment));
    assert_refused(&scratch, "simulate bomb.toml -o out", "more than 64 MiB");
    assert_refused(&scratch, "route bomb.toml -o out", "ibnetdiscover >");
    scratch.write("bomb.topo", bomb("Switch 4 \"s\"\n", &comment));
    assert_refused(&scratch, "route bomb.topo -o out", "more than 2048 MiB");
}

#[test]
fn nodes() {
    let scratch = Scratch::new();
    let records = (0..1_000_000).fold(String::new(), |mut text, guid| {
        writeln!(text, "Switch 254 \"S-{guid:016x}\"").unwrap();
        text
    });
    scratch.write("f.topo", records);
    assert_refused(&scratch, "route f.topo -o out", "f.topo:49152:");
    assert_refused(&scratch, "generate fat-tree --radix 254 --levels 5 -o out", "49151");
    assert_refused(&scratch, "generate torus --dims 60000,60000,60000 -o out", "49151");
}

#[test]
fn table_size() {
    let (scratch, switches) = (Scratch::new(), 40_000);
    let mut ring = String::from("Hca 1 \"a\"\n[1] \"s0\"[3]\nHca 1 \"b\"\n[1] \"s1\"[3]\n");
    (0..switches)
        .for_each(|s| writeln!(ring, "Switch 3 \"s{s}\"\n[1] \"s{}\"[2]", (s + 1) % switches).unwrap());
    scratch.write("f.topo", ring);
    assert_refused(&scratch, "route f.topo -o out", "table entries; the limit is 1000000000");
}

#[test]
fn sweep_points() {
    let scratch = Scratch::new();
    let axes = ["link.mtu", "link.header", "switch.buffer", "adapter.backlog"]
        .map(|key| format!("--vary {key}=1:5000:1"));
    assert_refused(&scratch, &format!("sweep load-curve {} -o out", axes.join(" ")), "the limit is 50000");
    assert_refused(
        &scratch,
        "sweep load-curve --seeds 1000 --vary link.mtu=256:2048:256 -o out",
        "the limit is 50000",
    );
    assert_refused(&scratch, "sweep load-curve --loads 0:1:1e-12 -o out", "under 10,000 steps");
}
