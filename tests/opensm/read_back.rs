//! What the switches really hold. It is parsed here, so that a fault in the project's own readers
//! cannot hide one in its writers.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::site::{Site, cables, holds};
use crate::support::{self, Run};

/// By switch GUID and destination LID: the port, and the destination's GUID.
pub type Entries = BTreeMap<(u64, u16), (u8, u64)>;
/// By switch GUID, input and output port: the VL of each SL.
pub type Rows = BTreeMap<(u64, u8, u8), Vec<u8>>;

pub fn hex_after(line: &str, marker: &str) -> u64 {
    let (_, rest) = line.split_once(marker).unwrap_or_else(|| panic!("no {marker:?} in {line:?}"));
    u64::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap(), 16).unwrap()
}

/// The value of a line `Name:......value`, as `smpquery` prints them.
#[track_caller]
pub fn field<'a>(answer: &'a str, name: &str) -> &'a str {
    let value = answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("no {name} in\n{answer}")).trim_start_matches('.')
}

/// By switch and destination GUID: the port for each LID of the destination. OpenSM picks the LIDs.
pub fn by_guid(entries: &Entries) -> BTreeMap<(u64, u64), Vec<u8>> {
    let mut ports: BTreeMap<(u64, u64), Vec<u8>> = BTreeMap::new();
    for (&(switch, _), &(port, guid)) in entries {
        ports.entry((switch, guid)).or_default().push(port);
    }
    ports
}

fn numbers(line: &str) -> Vec<u8> {
    line.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect()
}

/// Reads `lfts.dump`, and the output of `dump_fts`, in which a LID that nobody holds has GUID 0.
pub fn entries(text: &str) -> Entries {
    let (mut switch, mut entries) = (0, Entries::new());
    for line in text.lines() {
        if line.starts_with("Unicast lids") {
            switch = hex_after(line, " guid 0x");
        } else if line.starts_with("0x") {
            let guid = if line.contains("portguid 0x") { hex_after(line, "portguid 0x") } else { 0 };
            let port = line.split_whitespace().nth(1).unwrap().parse().unwrap();
            entries.insert((switch, hex_after(line, "0x") as u16), (port, guid));
        }
    }
    assert!(!entries.is_empty(), "no entries in\n{text}");
    entries
}

/// The switches' rows in `sl2vl.dump`.
pub fn rows(text: &str) -> Rows {
    let (mut switch, mut rows) = (None, Rows::new());
    for line in text.lines() {
        if line.contains("base LID") {
            switch = line.starts_with("Switch").then(|| hex_after(line, "0x"));
        } else if let Some(switch) = switch.filter(|_| line.starts_with(|c: char| c.is_ascii_digit())) {
            let row = numbers(line);
            rows.insert((switch, row[0], row[1]), row[2..].to_vec());
        }
    }
    rows
}

#[track_caller]
pub fn assert_same<K: Ord + std::fmt::Debug, V: PartialEq + std::fmt::Debug>(
    read: &BTreeMap<K, V>,
    written: &BTreeMap<K, V>,
) {
    for key in read.keys().chain(written.keys()) {
        assert_eq!(read.get(key), written.get(key), "read back and written, at {key:x?}");
    }
}

impl Site {
    pub fn entries(&self) -> Entries {
        entries(&self.ask("dump_fts"))
    }

    #[track_caller]
    pub fn assert_holds_the_written_entries(&self) {
        assert_same(&by_guid(&self.entries()), &by_guid(&entries(&self.scratch.read("out/lfts.dump"))));
    }

    /// Asks each switch for the rows of each cabled port, and keeps the answers in `live.sl2vl`.
    pub fn rows(&self) -> Rows {
        let dump = self.ask("ibnetdiscover");
        let lid = |switch: &str| {
            let record = dump.lines().find(|line| line.starts_with("Switch") && line.contains(switch));
            record.unwrap().rsplit_once(" lid ").unwrap().1.split(' ').next().unwrap().to_owned()
        };
        let (mut rows, mut answers) = (Rows::new(), String::new());
        for cable in cables(&dump) {
            let answer = self.ask(&format!("smpquery sl2vl {} {}", lid(&cable.switch), cable.port));
            for row in answer.lines().filter(|line| line.starts_with("ports:")).map(numbers) {
                rows.insert((hex_after(&cable.switch, "S-"), row[0], row[1]), row[2..].to_vec());
            }
            answers += &answer;
        }
        self.scratch.write("live.sl2vl", answers);
        rows
    }

    /// `lanewright verify` on the fabric and its tables as they are now.
    pub fn audit(&self, options: &str) -> Run {
        self.scratch.write("live.topo", self.ask("ibnetdiscover"));
        self.scratch.write("live.lfts", self.ask("dump_fts"));
        self.scratch.lanewright(&format!("verify live.topo --lfts live.lfts --json {options}"))
    }

    /// OpenSM's SL2VL dump holds the switches' answers to its last writes.
    pub fn sl2vl_option(&self) -> &'static str {
        if self.scratch.read("out/opensm.conf").contains("\nqos TRUE") {
            "--sl2vl opensm-sl2vl.dump"
        } else {
            ""
        }
    }

    /// Every port is routed from everywhere without a credit loop, by our verifier and by `ibdmchk`.
    #[track_caller]
    pub fn assert_sound(&self) {
        let verdict = &self.audit(self.sl2vl_option()).exits(0).json()["verdict"];
        assert_eq!(verdict["undelivered_management_pairs"], 0, "{verdict}");
        let rows = (!self.sl2vl_option().is_empty()).then(|| rows(&self.scratch.read("opensm-sl2vl.dump")));
        let report = self.ibdmchk(&entries(&self.scratch.read("live.lfts")), rows.as_ref());
        holds(&report, "-I- no credit loops found");
        assert!(!report.contains("-E-"), "{report}");
    }

    /// The report of `ibdmchk`, with every pair on SL 0. It crashes after its verdict.
    pub fn ibdmchk(&self, entries: &Entries, rows: Option<&Rows>) -> String {
        let (mut fdbs, mut last) = (String::new(), 0);
        for (&(switch, lid), (port, _)) in entries {
            if std::mem::replace(&mut last, switch) != switch {
                writeln!(fdbs, "dump_ucast_routes: Switch {switch:#018x}\nLID    : Port : Hops : Optimal")
                    .unwrap();
            }
            writeln!(fdbs, "0x{lid:04X} : {port:03}  : 00   : yes").unwrap();
        }
        self.scratch.write("check.fdbs", fdbs);
        self.scratch.write("check.mcfdbs", "");
        let mut line = "-s opensm-subnet.lst -f check.fdbs -m check.mcfdbs".to_owned();
        if let Some(rows) = rows {
            let packed = rows.iter().map(|((switch, input, output), vls)| {
                let pairs: String =
                    vls.chunks(2).map(|pair| format!(" 0x{:x}{:x}", pair[0], pair[1])).collect();
                format!("{switch:#018x} {input} {output}{pairs}\n")
            });
            self.scratch.write("check.slvl", packed.collect::<String>());
            let lids = entries.keys().filter(|key| key.0 == last).map(|key| key.1);
            let dump = self.ask("ibnetdiscover");
            let adapters =
                dump.lines().filter(|line| line.starts_with("caguid=")).map(|l| hex_after(l, "0x"));
            let sls =
                adapters.flat_map(|guid| lids.clone().map(move |lid| format!("{guid:#018x} {lid} 0\n")));
            self.scratch.write("check.psl", sls.collect::<String>());
            line += " -c check.psl -d check.slvl";
        }
        Run::of(&mut self.scratch.command(support::program("ibdmchk").unwrap(), &line)).stdout
    }
}
