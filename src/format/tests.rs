use std::io::{Cursor, Write};
use std::path::Path;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::error::Result;
use crate::fabric::{EndpointKind, Fabric, Guid, Lid, Node, Port, Position, SwitchId};
use crate::routing::{PathSl, Sl, Sl2Vl, Vl};
use crate::topology::Spec;

/// Two switches, an adapter with both ports cabled, an aggregation node and a router.
const RECORDS: &str = include_str!("../../tests/seeds/fabric/records.topo");

pub(super) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn lines(text: impl AsRef<[u8]>) -> Lines {
    Lines::new(Path::new("f"), Box::new(Cursor::new(text.as_ref().to_vec())), TABLE_LIMIT)
}

fn parse(text: impl AsRef<[u8]>) -> Result<Dump> {
    dump::parse(lines(text))
}

fn sample() -> Fabric {
    parse(RECORDS).unwrap().fabric
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, parts: &[&str]) {
    let message = parse(text).unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn written(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> String {
    let mut text = Vec::new();
    write(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn each_cabled_port_is_an_endpoint() {
    let fabric = sample();
    let endpoints =
        fabric.endpoints().iter().map(|e| (e.kind, e.port_guid.0, e.port.0, e.lid.0)).collect_vec();
    use EndpointKind::*;
    assert_eq!(
        endpoints,
        [(Host, 0x77, 2, 4), (Host, 0xa01, 1, 3), (Aggregation, 0xb00, 1, 5), (Router, 0xc01, 1, 6)]
    );
    assert_eq!((fabric.adapter_count(), fabric.cable_count()), (2, 5));
    let rates = fabric.cables_of(SwitchId(1)).map(|(_, cable)| cable.rate.unwrap().to_string()).collect_vec();
    assert_eq!(rates, ["1xSDR", "4xHDR", "4xFDR10"]);
}

#[test]
fn decorated_forms_give_the_same_fabric_and_no_note() {
    let forms = [
        RECORDS.replace('\t', ""),
        RECORDS.replace('\t', "    ").replace('\n', " \r\n"),
        RECORDS.replace('\n', "\r"),
        RECORDS.trim_end().to_owned(),
        RECORDS.replace("DR\n", "DR s=4 w=2 v=4 e=2\n"),
        RECORDS
            .replace("[2]\t", "[2][ext 14]\t")
            .replace("switchguid=0x100", "Chassis 1 (guid 0x5)\nswitchguid=0x100"),
        RECORDS
            .replace("\n[2]\t", "\n[2](1/1/2) ")
            .replace("\n[1](", "\n[1](1)(")
            .replace("\n[4]", "\n[4](4)"),
        format!(
            "DR path slid 0; dlid 0; 0,1 -> new Switch {{0000000000000100}} portnum 0 lid 0-0 \"\"\n{RECORDS}"
        ),
        RECORDS.split("\n\n").collect_vec().into_iter().rev().join("\n\n"),
    ];
    for form in forms {
        let dump = parse(&form).unwrap();
        assert_eq!((dump.fabric, dump.notes), (sample(), vec![]), "{form}");
    }
}

#[test]
fn a_terminal_capture_gets_one_note() {
    let dump =
        parse(format!("Last login\n[root@sm ~]# ibnetdiscover\nibwarn: [7] x\n{RECORDS}[root@sm ~]# "))
            .unwrap();
    assert_eq!(dump.fabric, sample());
    assert_eq!(dump.notes, ["skipped 4 line(s) that are no part of a dump, from line 1: `Last login`"]);
}

#[test]
fn a_description_is_only_a_label() {
    let name = "a \"b\" # lid 9 lmc 3 1xSDR [7] \u{fffd}";
    let text = RECORDS.replace("node1 HCA-1", name).replace("\"leaf\"", &format!("\"{name}\"")).into_bytes();
    let text = text.into_iter().filter(|&byte| byte != 0xbf && byte != 0xbd).collect_vec();
    let mut fabric = parse(text).unwrap().fabric;
    for node in sample().nodes().filter(|&node| ["leaf", "node1 HCA-1"].contains(&sample().name(node))) {
        assert_eq!(fabric.name(node), name);
        fabric.rename(node, sample().name(node).into());
    }
    assert_eq!(fabric, sample());
}

#[test]
fn bad_lids_are_kept_and_unknown_rates_noted() {
    let dump =
        parse(RECORDS.replace("lid 3 ", "lid 65535 ").replace("lid 4 ", "lid 1 ").replace("4xEDR", "4x???"))
            .unwrap();
    assert_eq!(dump.fabric.endpoints()[..2].iter().map(|e| e.lid.0).collect_vec(), [1, 65535]);
    assert_eq!(dump.notes, ["the rate of 1 of 5 cables is unknown"]);
}

#[test]
fn a_timeout_is_traced_to_its_port() {
    let timeout = |route| {
        format!("umad (DR path slid 0; dlid 0; {route} Attr 0x11:0) bad status 110; Connection timed out\n")
    };
    let dump = parse(timeout("0,1,2,4") + &timeout("0,2,4") + &timeout("0,9,1") + RECORDS).unwrap();
    assert_eq!(dump.fabric.timeouts(), [Position { switch: SwitchId(1), port: Port(4) }]);
    assert!(dump.notes[0].contains("first on line 3"), "{:?}", dump.notes);
}

#[test]
fn contradictions_are_refused_with_both_lines() {
    let edit = |from: &str, to: &str| RECORDS.replacen(from, to, 1);
    assert_refused(edit("0200\"[2]", "0200\"[4]"), &["f:13:", "on line 7", "cabled to"]);
    assert_refused(edit("[2](77) \t\t", "[2](78) \t\t"), &["f:19:", "on line 12", "GUID"]);
    assert_refused(RECORDS.replace("(77)", "(a01)"), &["f:19:", "on line 18", "GUID"]);
    assert_refused(RECORDS.replace("0b00\"", "0200\""), &["f:22:", "on line 11", "GUID"]);
    assert_refused(RECORDS.repeat(2), &["f:32:", "on line 5", "two dumps"]);
    assert_refused(edit("Switch\t4", "Switch\t3"), &["f:8:", "line 5 gives it 3 ports"]);
    assert_refused(edit("[2]\t\"S-0000000000000200\"[2]", "#"), &["f:13:", "on line 5", "lacks the cable"]);
    assert_refused(edit("[2]\t\"S", "[0]\t\"S"), &["f:7:", "cannot hold a cable"]);
    assert_refused(edit("[2]\t\"S", "[300]\t\"S"), &["f:7:", "ports 1 to 254"]);
    assert_refused(edit("Switch\t4", "Switch\t400"), &["f:5:", "at most 254 ports"]);
}

#[test]
fn a_dump_cut_anywhere_is_refused() {
    // Before its first cable a dump is that of a lone switch, and `4xFDR` is a rate too.
    let (first, last) = (RECORDS.find("[1]").unwrap() + 2, RECORDS.len() - "10\n".len());
    for end in first..last {
        assert_refused(&RECORDS[..end], &["truncated"]);
    }
    assert_refused(&RECORDS[RECORDS.find("[2]").unwrap()..], &["start of the dump is missing"]);
}

#[test]
fn other_files_are_named() {
    assert_refused("", &["empty", "ibnetdiscover >"]);
    assert_refused("hello\n", &["no fabric dump"]);
    assert_refused(b"\x7fELF\0\0\n", &["binary"]);
    assert_refused("x".repeat(70_000), &["f:1:", "more than 65536 bytes"]);
    assert_refused("Ca\t : 0x0a00 ports 1 devid 0x0 vendid 0x0 \"n\"\n", &["ibnetdiscover -l"]);
    assert_refused("  1    5[  ] ==( 4X  25.78125 Gbps Active/  LinkUp)==> 3 4[  ] \"s\"\n", &["iblinkinfo"]);
    assert_refused(RECORDS.replacen("[2]", "< [2]", 1), &["--diff"]);
    assert_refused("Ca 1 \"a\"\n[1] \"b\"[1]\nCa 1 \"b\"\n", &["no switch"]);
}

#[test]
fn more_nodes_than_lids_are_refused_at_once() {
    let records = (0..60_000).map(|guid| format!("Ca 1 \"H-{guid:016x}\"\n")).join("");
    assert_refused(records, &["f:49152:", "49151 unicast LIDs"]);
}

#[test]
fn input_past_its_limit_is_refused() {
    let fault = |reader: Box<dyn std::io::Read>| {
        dump::parse(Lines::new(Path::new("f"), reader, 3 * MIB)).unwrap_err()
    };
    assert!(fault(Box::new(Cursor::new("# note\n".repeat(500_000)))).to_string().contains("more than 3 MiB"));
    assert!(fault(Box::new(std::io::repeat(b'\n'))).to_string().contains("too many blank lines"));
}

#[test]
fn ibsim_names_get_the_guids_of_ibsim() {
    let net = "Switch 8 \"s\"\n[1] \"a\"[1]\n[2] \"b\" [2] w=4\n\nHca 2 \"a\"\n[1] \"s\"[1]\n\nHca 2 \"b\"\n";
    let fabric = parse(net).unwrap().fabric;
    let nodes = fabric.nodes().map(|node| (fabric.name(node), fabric.port_guid(node).0)).collect_vec();
    assert_eq!(nodes, [("s", 0x20_0000), ("a", 0x10_0001), ("b", 0x10_0005)]);
}

#[test]
fn a_port_list_gives_ports_and_cables() {
    let ports = "SW 1 2 0x0100 4x ???    'it's'\n\
                 SW 1 1 0x0100 4x FDR10 - CA 3 2 0x0a01 ( 'it's' - 'a - b' )\n\
                 CA 3 2 0x0a01 4x FDR10 - SW 1 1 0x0100 ( 'a - b' - 'it's' )\n";
    let fabric = parse(ports).unwrap().fabric;
    let (switch, host) = (&fabric.switches()[0], &fabric.endpoints()[0]);
    assert_eq!((&*switch.name, switch.ports, switch.lid), ("it's", 2, Lid(1)));
    assert_eq!((&*host.name, host.port_guid, host.port, host.lid), ("a - b", Guid(0xa01), Port(2), Lid(3)));
    assert_refused(&ports[..ports.rfind("CA").unwrap()], &["truncated"]);
    assert_refused(&ports[..ports.len() - 5], &["f:3:", "truncated"]);
}

#[test]
fn a_link_list_is_whole_from_one_side_or_from_both() {
    let end = |kind: &str, guid: u32, port: u8| {
        format!(
            "{{ {kind} Ports:0C SystemGUID:1 NodeGUID:{guid} PortGUID:{guid} VenID:0 {{a}} b}} LID:{guid} PN:{port:02X} }}"
        )
    };
    let cable = |a: &str, b: &str| format!("{a} {b} PHY=4x LOG=ACT SPD=14\n");
    let (a, b, to_a, to_b) = (end("CA-SM", 2, 1), end("CA", 3, 1), end("SW", 1, 10), end("SW", 1, 11));
    let once = cable(&a, &to_a) + &cable(&b, &to_b);
    let fabric = parse(&once).unwrap().fabric;
    assert_eq!((fabric.endpoints()[1].position.port, &*fabric.endpoints()[1].name), (Port(11), "a} b"));
    assert_eq!(parse(once.clone() + &cable(&to_a, &a) + &cable(&to_b, &b)).unwrap().fabric, fabric);
    assert_refused(once + &cable(&to_a, &a), &["truncated"]);
}

#[test]
fn a_database_is_read_by_its_column_names() {
    let database = "START_NODES\nNodeDesc,NumPorts,NodeType,NodeGUID\n\"a,b \"c\"\",2,2,0x1\n\"h\",1,1,0x2\nEND_NODES\n\
        START_PORTS\nNodeGuid,PortGuid,PortNum,LID,LinkWidthActv,LinkSpeedActv,LMC\n\
        0x1,0x1,0,7,2,1,0\n0x2,0x3,1,8,16,1028,N/A\nEND_PORTS\n\
        START_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n0x1,2,0x2,1\nEND_LINKS\n";
    let fabric = parse(database).unwrap().fabric;
    let host = &fabric.endpoints()[0];
    assert_eq!((&*fabric.switches()[0].name, host.port_guid, host.lid), ("a,b \"c\"", Guid(3), Lid(8)));
    assert_eq!(fabric.cable(host.position).unwrap().rate.unwrap().to_string(), "2xHDR");
    for end in ["END_LINKS", "START_LINKS", "END_PORTS"] {
        assert_refused(&database[..database.find(end).unwrap()], &["truncated"]);
    }
}

#[test]
fn what_is_written_reads_back() {
    let mut generated = Spec::dragonfly(2, 4, 2).shuffled(3).fabric();
    generated.assign_lids(2, &[]).unwrap();
    for fabric in [sample(), generated] {
        assert_eq!(parse(written(|out| ibnetdiscover::write(&fabric, out))).unwrap().fabric, fabric);
    }
}

#[test]
fn sl2vl_reads_alike_in_its_three_layouts() {
    let fabric = sample();
    let layouts = [
        "Switch 0x100, base LID 1, \"leaf\"\n1   2   : 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 15 \n",
        "0x0000000000000100 1 2 0x10 0x00 0x00 0x00 0x00 0x00 0x00 0x0f\n",
        "# SL2VL table: Lid 1\nports: in  1, out  2: | 1| 0| 0| 0| 0| 0| 0| 0| 0| 0| 0| 0| 0| 0| 0|15|\n",
    ];
    for layout in layouts {
        let read = sl2vl::read(&fabric, &mut lines(layout)).unwrap();
        let row = read.sl2vl.row(SwitchId(0), Port(1), Port(2));
        assert_eq!([0, 1, 15].map(|sl| row.vl(Sl(sl))), [Vl(1), Vl(0), Vl::DROP]);
        assert_eq!((read.sl2vl.row(SwitchId(0), Port(2), Port(1)).0, read.incomplete.len()), (0, 2));
        let whole = written(|out| sl2vl::write(&fabric, &read.sl2vl, out));
        assert_eq!(sl2vl::read(&fabric, &mut lines(whole)).unwrap().sl2vl, read.sl2vl);
    }
    let uniform = Sl2Vl::Uniform(crate::routing::VlMap::from_fn(|sl| Vl(sl.0 % 3)));
    let text = written(|out| sl2vl::write(&fabric, &uniform, out));
    assert_eq!(sl2vl::read(&fabric, &mut lines(&text)).unwrap().sl2vl, uniform);
    assert!(sl2vl::read(&fabric, &mut lines(text.replace(": 0 ", ": 16"))).is_err());
}

#[test]
fn the_ports_of_one_adapter_keep_their_own_path_sls() {
    let fabric = sample();
    let sls = (0..6).map(Sl).collect();
    let table = PathSl {
        source_class: vec![0, 1, 0, 1, 2, 2],
        destination_class: vec![0, 1, 0, 1, 0, 1, 1],
        source_classes: 3,
        sls,
    };
    let read =
        path_sl::read(&fabric, &mut lines(written(|out| path_sl::write(&fabric, &table, out)))).unwrap();
    assert_eq!(read.missing_paths, 0);
    for (source, lid) in (0..6).cartesian_product((1..=6).map(Lid)) {
        assert_eq!(read.table.get(source, lid), table.get(source, lid));
    }
}

#[test]
fn multicast_reads_alike_in_both_layouts() {
    let fabric = sample();
    let layouts = [
        "Switch 0x0000000000000100\nLID    : Out Port(s)\n0xC001 : 0x001  0x004 \n",
        "Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid 0x100 (leaf):\n     Ports: 0 1 2 3 4 \n MLid\n\
         0xc001        x     x \n1 valid mlids dumped \n",
    ];
    for layout in layouts {
        let mut groups = mfts::Groups::default();
        groups.read(&fabric, &GuidIndex::new(&fabric), &mut lines(layout)).unwrap();
        let groups = groups.finish();
        assert_eq!(
            (groups[0].mlid, groups[0].ports.iter().map(|at| at.port.0).collect_vec()),
            (Lid(0xc001), vec![1, 4])
        );
    }
}

#[test]
fn reserved_lids_never_overlap_those_in_use() {
    let mut fabric = sample();
    fabric.assign_lids(1, &[]).unwrap();
    fabric.set_lid(Node::Switch(SwitchId(0)), Lid(41));
    let blocks = guid2lid::blocks(&fabric, &[(Guid(7), Lid(40)), (Guid(8), Lid(42)), (Guid(9), Lid(41))]);
    assert_eq!(blocks[6..], [(Guid(7), (Lid(40), Lid(40))), (Guid(8), (Lid(42), Lid(43)))]);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_edit_of_a_dump_panics(edits in prop::collection::vec((0..RECORDS.len(), "[0-9a-f\\[\\]()\"# \nSH-]"), 1..4)) {
        let mut text = RECORDS.to_owned();
        edits.iter().for_each(|(at, with)| text.replace_range(*at..=*at, with));
        if let Ok(dump) = parse(text) {
            prop_assert!(dump.fabric.cable_count() <= 5);
        }
    }
}
