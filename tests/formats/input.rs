use std::fs::File;
use std::io::Write;

use crate::support::{BINARY, Run, Scratch, program, quoted, shared};
use crate::{TREE, generated};

#[test]
fn production_dumps_have_the_counts_of_their_manifest() {
    let Some(manifest) = shared("fabrics/MANIFEST.tsv") else { return };
    let mut read = 0;
    for row in std::fs::read_to_string(&manifest).unwrap().lines().skip(1) {
        let fields: Vec<&str> = row.split('\t').collect();
        let path = manifest.with_file_name(fields[0]);
        if ["truncated.topo", "superbench-full.topo", "exporter-ports.topo"].contains(&fields[0]) {
            Scratch::new()
                .lanewright(&format!("export json {}", quoted(&path)))
                .exits(2)
                .says("has no record");
        } else if path.is_file() && fields[5] != "-" {
            let fabric = lanewright::Fabric::read(&path).unwrap();
            let counts = [fabric.switch_count(), fabric.adapter_count(), fabric.cable_count()];
            assert_eq!(counts.map(|count| count.to_string()), fields[5..8], "{}", fields[0]);
            read += 1;
        }
    }
    assert!(read >= 16);
}

#[test]
fn the_three_files_of_ibdiagnet_give_one_fabric() {
    let Some(folder) = shared("fabrics/ibdiagnet") else { return };
    let [first, others @ ..] = ["ibdiagnet2.ibnetdiscover", "ibdiagnet2.lst", "ibdiagnet2.db_csv", ""]
        .map(|name| lanewright::Fabric::read(folder.join(name)).unwrap());
    assert!(others.iter().all(|other| *other == first));
}

#[test]
fn packed_marked_and_piped_dumps_read_alike() {
    let scratch = generated(TREE);
    let (text, plain) = (scratch.read("f.topo"), scratch.lanewright("export json f.topo").exits(0).stdout);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    let gzip = packer.finish().unwrap();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for form in [gzip.clone(), format!("\u{feff}{text}").into_bytes(), utf16] {
        scratch.write("form", form);
        let piped = Run::of(
            scratch.command(BINARY, "export json -").stdin(File::open(scratch.path("form")).unwrap()),
        );
        assert_eq!((piped.stdout, piped.stderr), (plain.clone(), String::new()));
    }
    scratch.write("cut.gz", &gzip[..gzip.len() - 4]);
    scratch.lanewright("export json cut.gz").exits(2).says("cut.gz");
    let Some(xz) = program("xz") else { return };
    Run::of(&mut scratch.command(xz, "f.topo")).exits(0);
    assert_eq!(scratch.lanewright("export json f.topo.xz").stdout, plain);
}

#[test]
fn a_node_name_map_renames_nodes() {
    let scratch = generated(TREE);
    let guid = scratch.lanewright("export json f.topo").json()["switches"][0]["node_guid"].clone();
    scratch
        .write("map", format!("# names\r\n\r\n{}\t\"rack 1 # top\" # a comment\r\n", guid.as_str().unwrap()));
    let renamed = scratch.lanewright("export json f.topo --node-name-map map").exits(0).json();
    assert_eq!(renamed["switches"][0]["name"], "rack 1 # top");
    scratch.write("map", "0x1 \"stranger\"\n");
    scratch.lanewright("export json f.topo --node-name-map map").exits(0).says("names no node");
    scratch.write("map", "0x1 \"fine\"\nleaf 0x2\n");
    scratch.lanewright("export json f.topo --node-name-map map").exits(2).says("map:2: expected");
}
