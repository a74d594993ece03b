use proptest::prelude::*;

use super::sections::{Reader, Section, Tag, Writer};
use super::*;
use crate::fabric::{Guid, Lid, Links, Port, Position, SwitchId};
use crate::format::tests::seeded;
use crate::progress::SILENT;
use crate::routing::{
    Arbitration, Lanes, Lft, MulticastGroup, PathSl, PortSets, Provenance, ReservedLane, Sl, Sl2Vl,
    Structure, SwitchSl2Vl, Vl, VlMap,
};
use crate::topology::Spec;

const TAGS: [Tag; 5] = [*b"FABR", *b"SETT", *b"TABL", *b"PLAN", *b"COLS"];

/// Shortest paths, and something in every other field.
fn sample(spec: Spec) -> (Fabric, Routing) {
    let mut fabric = spec.shuffled(1).fabric();
    fabric.assign_lids(1, &[]).unwrap();
    let (links, switches) = (Links::new(&fabric), fabric.switch_count());
    let mut lft = Lft::new(switches, Lid(fabric.top_lid().0 + 2)).unwrap();
    for node in fabric.nodes() {
        let home = fabric.position(node);
        let distance = links.distances([home.switch]);
        for switch in fabric.switch_ids() {
            let nearer = links
                .leaving(switch)
                .iter()
                .find(|link| distance[link.to.index()] < distance[switch.index()]);
            fabric
                .lids(node)
                .for_each(|lid| lft.set(switch, lid, nearer.map_or(home.port, |link| link.port)));
        }
    }
    lft.set(SwitchId(0), lft.top(), Port(1));
    let row = |input: Port, output: Port| VlMap::from_fn(|sl| Vl((input.0 + output.0 + sl.0) % 2));
    let tables = fabric.switches().iter().map(|switch| SwitchSl2Vl::from_fn(switch.ports, row)).collect();
    let halves = |count: usize| (0..count).map(|i| i as u16 % 2).collect();
    let reserved = vec![ReservedLane { name: "storage".into(), sl: Sl(7), priority: true }];
    let plain = Routing::new(&fabric, lft);
    let routing = Routing {
        sl2vl: Sl2Vl::PerPort { switches: tables, endpoints: vec![VlMap(0x10); fabric.endpoints().len()] },
        path_sl: Some(PathSl {
            source_class: halves(fabric.nodes().count()),
            destination_class: halves(fabric.top_lid().index() + 1),
            source_classes: 2,
            sls: [0, 1, 1, 0].map(Sl).into(),
        }),
        arbitration: Arbitration::even(2),
        lanes: Lanes { reserved, ..Lanes::default() },
        multicast: vec![MulticastGroup {
            mlid: Lid(0xc000),
            sl: Some(Sl(1)),
            ports: vec![Position::default()],
        }],
        structure: Structure {
            groups: vec![0; switches],
            levels: fabric.switch_ids().map(|s| u8::from(fabric.hosts_of(s).next().is_none())).collect(),
            ranks: (0..switches as u32).collect(),
            ..plain.structure.clone()
        },
        provenance: Provenance {
            derivation: None,
            absent: vec![(Guid(9), Lid(4000))],
            engine: "test".into(),
            preset: "vls = 2".into(),
        },
        ..plain
    };
    (fabric, routing)
}

fn encode((fabric, routing): &(Fabric, Routing)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(fabric, routing, &mut bytes).unwrap();
    bytes
}

fn small() -> Vec<u8> {
    encode(&sample(Spec::fat_tree(4, 2)))
}

fn fault(bytes: &[u8]) -> String {
    decode(&mut &*bytes).err().expect("a fault").to_string()
}

/// The bundle with its sections changed, and checksums that fit.
fn rewritten(bytes: &[u8], change: impl FnOnce(&mut Vec<(Tag, Vec<u8>)>)) -> Vec<u8> {
    let mut input = bytes;
    let mut reader = Reader::new(&mut input).unwrap();
    let mut sections = Vec::from(TAGS.map(|tag| (tag, Vec::new())));
    sections.iter_mut().for_each(|(tag, content)| reader.section(*tag).unwrap().unpack(content).unwrap());
    change(&mut sections);
    let mut out = Vec::new();
    let mut writer = Writer::new(&mut out).unwrap();
    sections.iter().for_each(|(tag, content)| writer.section(*tag, &Section::pack(content)).unwrap());
    writer.finish().unwrap();
    out
}

#[test]
fn every_field_comes_back() {
    // The larger one fills more than one section of columns.
    for spec in [Spec::fat_tree(4, 2), Spec::fat_tree(22, 3).failed(2.0), Spec::dragonfly(2, 4, 2)] {
        let stored = sample(spec);
        let bytes = encode(&stored);
        let Bundle { fabric, routing, checksum } = decode(&mut &*bytes).unwrap();
        assert!((fabric, routing) == stored);
        assert!(bytes.ends_with(&checksum.to_le_bytes()));
    }
}

#[test]
fn any_changed_byte_and_any_cut_is_noticed() {
    let bytes = small();
    for at in 0..bytes.len() {
        assert!(fault(&bytes[..at]).contains("truncated"));
        let mut changed = bytes.clone();
        changed[at] ^= 1 << (at % 8);
        fault(&changed);
    }
    assert!(fault(&[&bytes[..], b"x"].concat()).contains("after its end"));
    assert!(fault(b"Switch 36 \"S-0\"").contains("no routing bundle"));
}

#[test]
fn later_releases_can_add_sections() {
    let bytes = small();
    let with = |tag| rewritten(&bytes, |sections| sections.insert(2, (tag, b"news".into())));
    assert!(decode(&mut &*with(*b"hint")).is_ok());
    assert!(fault(&with(*b"MUST")).contains("from a newer lanewright"));
    assert!(fault(&[&bytes[..8], &[2], &bytes[9..]].concat()).contains("it has version 2"));
}

#[test]
fn a_routing_that_does_not_fit_is_not_written() {
    type Spoil = fn(&mut Routing);
    let faults: [(&str, Spoil); 9] = [
        ("ordered hosts", |routing| routing.structure.host_order[0] = routing.structure.host_order[1]),
        ("groups", |routing| routing.structure.groups[0] = 1000),
        ("ranks", |routing| routing.structure.ranks.push(0)),
        ("lanes", |routing| routing.lanes.width = 8),
        ("arbitration", |routing| routing.arbitration.low[0].0 = Vl::DROP),
        ("multicast", |routing| routing.multicast[0].ports[0].port = Port(200)),
        ("path SLs", |routing| routing.path_sl.iter_mut().for_each(|table| table.source_class[0] = 2)),
        ("SL2VL", |routing| routing.sl2vl = Sl2Vl::PerPort { switches: vec![], endpoints: vec![] }),
        ("forwarding", |routing| routing.lft = Lft::new(6, Lid(1)).unwrap()),
    ];
    for (part, spoil) in faults {
        let (fabric, mut routing) = sample(Spec::fat_tree(4, 2));
        spoil(&mut routing);
        assert!(write(&fabric, &routing, &mut Vec::new()).unwrap_err().to_string().contains(part), "{part}");
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn what_passes_validation_is_safe_to_use(section in 0..TAGS.len(), at: prop::sample::Index, byte in prop_oneof![0..8u8, any::<u8>()]) {
        static BYTES: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(small);
        let bytes = rewritten(&BYTES, |sections| *at.get_mut(&mut sections[section].1) = byte);
        if let Ok(Bundle { fabric, routing, .. }) = decode(&mut &*bytes) {
            let sets = PortSets::new(&fabric, &routing, &routing.structure.restriction);
            let analysis = crate::verify::analyse(&fabric, &routing, Some(&sets), SILENT);
            crate::verify::separation(&fabric, &routing, Some(&sets));
            prop_assert_eq!(analysis.link_loads.len(), Links::new(&fabric).len());
            prop_assert!(write(&fabric, &routing, &mut Vec::new()).is_ok());
        }
    }
}
