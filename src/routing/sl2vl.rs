//! SL-to-VL maps, stored by class of port.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::fabric::{EndpointId, Port, SwitchId};

/// A service level, 0 to 15. The source sets it, and it never changes on the way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Sl(pub u8);

impl Sl {
    pub const COUNT: usize = 16;

    pub fn all() -> impl Iterator<Item = Sl> + Clone {
        (0..Sl::COUNT as u8).map(Sl)
    }
}

/// A virtual lane, 0 to 15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Vl(pub u8);

impl Vl {
    /// The management lane: a switch discards data that is mapped to it.
    pub const DROP: Vl = Vl(15);
}

/// One row of an SL2VL table: four bits for each SL, SL 0 lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct VlMap(pub u64);

impl VlMap {
    pub const ZERO: VlMap = VlMap(0);

    pub fn from_fn(mut vl: impl FnMut(Sl) -> Vl) -> VlMap {
        VlMap(Sl::all().map(|sl| u64::from(vl(sl).0 & 15) << (4 * sl.0)).sum())
    }

    #[inline]
    pub fn vl(self, sl: Sl) -> Vl {
        Vl((self.0 >> (4 * sl.0)) as u8 & 15)
    }
}

/// One switch's table. Ports whose rows are alike share a class.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SwitchSl2Vl {
    /// By port, from port 0.
    pub input_class: Vec<u8>,
    pub output_class: Vec<u8>,
    pub output_classes: usize,
    /// By input class, then output class.
    pub rows: Vec<VlMap>,
}

impl SwitchSl2Vl {
    /// Finds the classes of a table over ports 0 to `ports`. Equal tables come out equal.
    pub fn from_fn(ports: u8, mut row: impl FnMut(Port, Port) -> VlMap) -> SwitchSl2Vl {
        let table =
            (0..=ports).map(|input| (0..=ports).map(|output| row(Port(input), Port(output))).collect());
        let (input_class, inputs) = classify(table);
        let columns = (0..=usize::from(ports)).map(|output| inputs.iter().map(|rows| rows[output]).collect());
        let (output_class, outputs) = classify(columns);
        let rows = (0..inputs.len()).flat_map(|input| outputs.iter().map(move |column| column[input]));
        SwitchSl2Vl { input_class, output_class, output_classes: outputs.len(), rows: rows.collect() }
    }

    /// The same from ports that are already sorted into kinds, without visiting every pair.
    pub fn from_classes(input: &[u8], output: &[u8], mut row: impl FnMut(u8, u8) -> VlMap) -> SwitchSl2Vl {
        let kinds = |classes: &[u8]| classes.iter().copied().unique().collect_vec();
        let (inputs, outputs) = (kinds(input), kinds(output));
        let nth = |kinds: &[u8], port: Port| kinds[port.index().min(kinds.len() - 1)];
        let size = inputs.len().max(outputs.len()) - 1;
        let small = SwitchSl2Vl::from_fn(size as u8, |from, to| row(nth(&inputs, from), nth(&outputs, to)));
        let widen = |classes: &[u8], kinds: &[u8], merged: &[u8]| {
            classes
                .iter()
                .map(|class| merged[kinds.iter().position(|kind| kind == class).unwrap_or(0)])
                .collect()
        };
        SwitchSl2Vl {
            input_class: widen(input, &inputs, &small.input_class),
            output_class: widen(output, &outputs, &small.output_class),
            ..small
        }
    }

    #[inline]
    pub fn row(&self, input: Port, output: Port) -> VlMap {
        let (input, output) = (self.input_class[input.index()], self.output_class[output.index()]);
        self.rows[usize::from(input) * self.output_classes + usize::from(output)]
    }
}

/// Each line's class, numbered by first appearance, and one line of each class.
fn classify(lines: impl Iterator<Item = Vec<VlMap>>) -> (Vec<u8>, Vec<Vec<VlMap>>) {
    let mut known: FxHashMap<Vec<VlMap>, u8> = FxHashMap::default();
    let mut distinct = Vec::new();
    let classes = lines.map(|line| {
        *known.entry(line).or_insert_with_key(|line| {
            distinct.push(line.clone());
            (distinct.len() - 1) as u8
        })
    });
    (classes.collect(), distinct)
}

/// The SL2VL tables of a whole fabric.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sl2Vl {
    /// One row on every port, which OpenSM's options can express.
    Uniform(VlMap),
    /// Rows that depend on the ports, which only the plugin can set.
    PerPort { switches: Vec<SwitchSl2Vl>, endpoints: Vec<VlMap> },
}

impl Sl2Vl {
    pub fn uniform(row: VlMap) -> Sl2Vl {
        Sl2Vl::Uniform(row)
    }

    /// The row for packets that cross a switch. Both ports must exist.
    #[inline]
    pub fn row(&self, switch: SwitchId, input: Port, output: Port) -> VlMap {
        match self {
            Sl2Vl::Uniform(row) => *row,
            Sl2Vl::PerPort { switches, .. } => switches[switch.index()].row(input, output),
        }
    }

    /// The row for packets that an endpoint sends.
    #[inline]
    pub fn endpoint_row(&self, endpoint: EndpointId) -> VlMap {
        match self {
            Sl2Vl::Uniform(row) => *row,
            Sl2Vl::PerPort { endpoints, .. } => endpoints[endpoint.index()],
        }
    }

    /// Every row that occurs, some more than once.
    pub fn rows(&self) -> Box<dyn Iterator<Item = VlMap> + '_> {
        match self {
            Sl2Vl::Uniform(row) => Box::new(std::iter::once(*row)),
            Sl2Vl::PerPort { switches, endpoints } => {
                Box::new(switches.iter().flat_map(|switch| &switch.rows).chain(endpoints).copied())
            }
        }
    }

    pub fn rows_mut(&mut self) -> Box<dyn Iterator<Item = &mut VlMap> + '_> {
        match self {
            Sl2Vl::Uniform(row) => Box::new(std::iter::once(row)),
            Sl2Vl::PerPort { switches, endpoints } => {
                Box::new(switches.iter_mut().flat_map(|switch| &mut switch.rows).chain(endpoints))
            }
        }
    }

    /// One more than the highest data VL that any SL is mapped to.
    pub fn vls(&self) -> u8 {
        let vls = self.rows().flat_map(|row| Sl::all().map(move |sl| row.vl(sl)));
        vls.filter(|&vl| vl != Vl::DROP).max().map_or(1, |vl| vl.0 + 1)
    }
}
