//! The SLs that need following, each with its VL for every turn.
//!
//! A packet keeps its SL, so each SL can be followed on its own, and SLs meet only in the channels
//! that they share. SLs that all SL2VL tables treat alike form one class, which is followed once.

use itertools::Itertools;

use super::Context;
use super::senders::{Sender, connection_sls};
use crate::fabric::{Lid, Node, PerLink, Position};
use crate::routing::{Sl, Sl2Vl, Vl, VlMap};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SlChoice {
    /// Each pair may pick any SL.
    Any,
    /// Each pair uses its path SL.
    Path,
}

pub(super) struct SlClass {
    /// The SLs that it stands for, one bit each.
    pub sls: u16,
    /// By `SlClasses::row` plus `SlClasses::column`.
    pub vls: Vec<u8>,
}

impl SlClass {
    pub fn sl(&self) -> Sl {
        Sl(self.sls.trailing_zeros() as u8)
    }
}

pub(super) struct SlClasses {
    pub choice: SlChoice,
    pub classes: Vec<SlClass>,
    /// One more than the highest VL of any class.
    pub vls: usize,
    /// The SL2VL row of each link's far end, as an input port.
    pub row: PerLink<u32>,
    /// The SL2VL column of each link's near end, as an output port.
    pub column: PerLink<u8>,
    /// By sender group: the row of its switch port.
    pub sender_row: Vec<u32>,
    /// Whether all 16 SLs are one class, so that path SLs can change nothing.
    trivial: bool,
}

impl SlClasses {
    pub fn new(context: &Context, choice: SlChoice) -> SlClasses {
        let sl2vl = &context.routing.sl2vl;
        let distinct: Vec<VlMap> = sl2vl.rows().unique().collect();
        let signature = |sl: Sl| distinct.iter().map(|row| row.vl(sl)).collect_vec();
        let wanted = if choice == SlChoice::Any { u16::MAX } else { path_sls(context) };
        let mut classes: Vec<(Vec<Vl>, u16)> = Vec::new();
        for sl in Sl::all().filter(|sl| wanted >> sl.0 & 1 == 1) {
            let vls = signature(sl);
            match classes.iter_mut().find(|class| class.0 == vls) {
                Some(class) => class.1 |= 1 << sl.0,
                None => classes.push((vls, 1 << sl.0)),
            }
        }
        let trivial = classes.len() == 1 && choice == SlChoice::Any;
        if choice == SlChoice::Any {
            drop_copies(&mut classes);
        }
        let (rows, first_row): (Vec<VlMap>, Vec<usize>) = match sl2vl {
            Sl2Vl::Uniform(row) => (vec![*row], Vec::new()),
            Sl2Vl::PerPort { switches, .. } => (
                switches.iter().flat_map(|s| &s.rows).copied().collect(),
                switches
                    .iter()
                    .scan(0, |next, s| Some(std::mem::replace(next, *next + s.rows.len())))
                    .collect(),
            ),
        };
        let classes_at = |at: Position| match sl2vl {
            Sl2Vl::Uniform(_) => (0, 0),
            Sl2Vl::PerPort { switches, .. } => {
                let table = &switches[at.switch.index()];
                let row = usize::from(table.input_class[at.port.index()]) * table.output_classes;
                ((first_row[at.switch.index()] + row) as u32, table.output_class[at.port.index()])
            }
        };
        let class = |&(_, sls): &(_, u16)| {
            let sl = Sl(sls.trailing_zeros() as u8);
            SlClass { sls, vls: rows.iter().map(|row| row.vl(sl).0).collect() }
        };
        let data_vls = classes.iter().flat_map(|class| &class.0).filter(|&&vl| vl != Vl::DROP);
        SlClasses {
            choice,
            vls: data_vls.max().map_or(1, |vl| usize::from(vl.0) + 1),
            classes: classes.iter().map(class).collect(),
            row: context.links.all().iter().map(|link| classes_at(link.far()).0).collect(),
            column: context.links.all().iter().map(|link| classes_at(link.near()).1).collect(),
            sender_row: context.senders.groups.iter().map(|sender| classes_at(sender.position).0).collect(),
            trivial,
        }
    }

    pub fn is_trivial(&self) -> bool {
        self.trivial
    }

    /// Whether everyone sends, and all on VL 0, so that dependencies are plain turns.
    pub fn is_flat(&self, context: &Context) -> bool {
        let [class] = &self.classes[..] else { return false };
        let stays_on_vl0 = context.routing.sl2vl.rows().all(|row| row.vl(class.sl()) == Vl(0));
        self.vls == 1 && stays_on_vl0
    }

    /// The SLs, one bit each, on which a sender's packets for `lid` enter its switch.
    #[inline]
    pub fn sls_of(&self, context: &Context, sender: &Sender, target: Node, lid: Lid) -> u16 {
        match self.choice {
            SlChoice::Any => u16::MAX,
            SlChoice::Path => {
                let [forward, reverse] =
                    connection_sls(context.fabric, context.routing, sender.node, target, lid);
                1 << forward.0 | 1 << reverse.0
            }
        }
    }
}

/// Removes each class that has its VLs to itself and is an earlier such class with the VLs
/// renamed: it has a cycle only if that one has. Each lane of a queuing scheme is such a copy.
fn drop_copies(classes: &mut Vec<(Vec<Vl>, u16)>) {
    let used = |vls: &[Vl]| vls.iter().filter(|&&vl| vl != Vl::DROP).fold(0u16, |mask, vl| mask | 1 << vl.0);
    let masks = classes.iter().map(|class| used(&class.0)).collect_vec();
    let mut shapes: Vec<Vec<Option<usize>>> = Vec::new();
    let mut index = 0..;
    classes.retain(|(vls, _)| {
        let own = index.next().unwrap_or(0);
        if masks.iter().enumerate().any(|(other, mask)| other != own && mask & masks[own] != 0) {
            return true;
        }
        let names = vls.iter().filter(|&&vl| vl != Vl::DROP).unique().collect_vec();
        let shape = vls.iter().map(|vl| names.iter().position(|&name| name == vl)).collect_vec();
        let is_new = !shapes.contains(&shape);
        shapes.push(shape);
        is_new
    });
}

/// The SLs that some path has, one bit each.
pub(super) fn path_sls(context: &Context) -> u16 {
    let table = context.routing.path_sl.as_ref();
    table.map_or(1, |table| table.sls.iter().fold(0, |mask, sl| mask | 1 << sl.0))
}

/// Each VL that a path SL is mapped to somewhere, VL 15 included, one bit each.
fn path_vls(context: &Context) -> u16 {
    let sls = path_sls(context);
    let vls =
        context.routing.sl2vl.rows().unique().cartesian_product(Sl::all().filter(|sl| sls >> sl.0 & 1 == 1));
    vls.fold(0, |mask, (row, sl)| mask | 1 << row.vl(sl).0)
}

pub(super) fn vls_in_use(context: &Context) -> u8 {
    (path_vls(context) & !(1 << Vl::DROP.0)).checked_ilog2().map_or(1, |highest| highest as u8 + 1)
}

/// Whether a path SL is mapped to VL 15 anywhere.
pub(super) fn may_drop(context: &Context) -> bool {
    path_vls(context) >> Vl::DROP.0 == 1
}
