//! Explains cables that are out of place by cables that are missing.
//!
//! Two of each whose ends match are a swap; one of each that share an end are a misplaced cable.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::fabric::{Position, SwitchId};

/// How many gaps or cables of one switch are tried. This bounds the time on a badly miswired fabric.
const TRIED: usize = 12;

pub(super) type Cable = [Position; 2];

/// A cable that should be there. Each end is one of some ports; port 0 stands for any of its switch.
pub(super) struct Gap(pub [Vec<Position>; 2]);

/// One of these cables should not be there. They are in order of suspicion.
pub(super) struct Surplus(pub Vec<Cable>);

#[derive(Clone)]
pub(super) struct Suspect {
    pub cable: Cable,
    /// Other cables that are equally suspect.
    pub others: Vec<Cable>,
}

pub(super) enum Diagnosis {
    /// Exchanging the second ends of the two cables repairs the fault.
    Swapped([Suspect; 2]),
    /// The first end is right; the second belongs on one of those ports.
    Misplaced(Suspect, Vec<Position>),
    Extra(Suspect),
    Missing(Gap),
}

struct Pairing {
    gaps: Vec<Option<Gap>>,
    surplus: Vec<Option<Surplus>>,
    /// By switch: the gaps, each with the end that may be there.
    gaps_at: FxHashMap<SwitchId, Vec<(usize, usize)>>,
    surplus_at: FxHashMap<SwitchId, Vec<usize>>,
}

/// A way to read a surplus cable as half of a swap.
struct Swap {
    cables: [Cable; 2],
    partner: usize,
    gaps: [usize; 2],
    rank: usize,
}

pub(super) fn explain(gaps: Vec<Gap>, surplus: Vec<Surplus>) -> Vec<Diagnosis> {
    let mut pairing = Pairing::new(gaps, surplus);
    let all = 0..pairing.surplus.len();
    let mut diagnoses = all.clone().filter_map(|index| pairing.take_swap(index)).collect_vec();
    diagnoses.extend(all.filter_map(|index| pairing.take_single(index)));
    diagnoses.extend(pairing.gaps.into_iter().flatten().map(Diagnosis::Missing));
    diagnoses
}

fn admits(end: &[Position], at: Position) -> bool {
    end.iter().any(|&own| own == at || (own.switch == at.switch && own.port.0 == 0))
}

fn suspect(cable: Cable, readings: impl Iterator<Item = Cable>) -> Suspect {
    let is_other = |&[a, b]: &Cable| ![[a, b], [b, a]].contains(&cable);
    Suspect { cable, others: readings.filter(is_other).unique_by(|&[a, b]| a.min(b)).collect() }
}

impl Pairing {
    fn new(gaps: Vec<Gap>, surplus: Vec<Surplus>) -> Pairing {
        let (mut gaps_at, mut surplus_at) =
            (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for ((index, gap), end) in gaps.iter().enumerate().cartesian_product(0..2) {
            gap.0[end].iter().for_each(|at| gaps_at.entry(at.switch).or_default().push((index, end)));
        }
        for (index, cables) in surplus.iter().enumerate() {
            let switches = cables.0.iter().flatten().map(|at| at.switch).unique();
            switches.for_each(|switch| surplus_at.entry(switch).or_default().push(index));
        }
        let (gaps, surplus) = (gaps.into_iter().map(Some).collect(), surplus.into_iter().map(Some).collect());
        Pairing { gaps, surplus, gaps_at, surplus_at }
    }

    /// The open gaps that a port could fill, each with its far end.
    fn gaps_from(&self, at: Position) -> impl Iterator<Item = (usize, &[Position])> + Clone {
        let open = self.gaps_at.get(&at.switch).into_iter().flatten().filter_map(move |&(index, end)| {
            let gap = self.gaps[index].as_ref()?;
            admits(&gap.0[end], at).then(|| (index, &gap.0[1 - end][..]))
        });
        open.take(TRIED)
    }

    /// The cables of a surplus, both ways round, each with its rank.
    fn readings(&self, index: usize) -> impl Iterator<Item = (usize, Cable)> + Clone {
        let cables = self.surplus[index].iter().flat_map(|surplus| surplus.0.iter().take(TRIED).enumerate());
        cables.flat_map(|(rank, &[a, b])| [(rank, [a, b]), (rank, [b, a])])
    }

    fn swaps(&self, index: usize) -> Vec<Swap> {
        let mut swaps = Vec::new();
        for (rank, [a, d]) in self.readings(index).step_by(2) {
            for ((first, b), (second, c)) in self.gaps_from(a).cartesian_product(self.gaps_from(d)) {
                let partners = b.iter().filter_map(|at| self.surplus_at.get(&at.switch)).flatten();
                for &partner in
                    partners.filter(|&&partner| partner != index && first != second).take(4 * TRIED)
                {
                    let fitting = self
                        .readings(partner)
                        .filter(|&(_, cable)| admits(c, cable[0]) && admits(b, cable[1]));
                    let distinct = fitting.filter(|(_, cable)| !cable.contains(&a));
                    let gaps = [first, second];
                    swaps.extend(distinct.map(|(own, cable)| Swap {
                        cables: [[a, d], cable],
                        partner,
                        gaps,
                        rank: rank + own,
                    }));
                }
                if swaps.len() > TRIED * TRIED {
                    return swaps;
                }
            }
        }
        swaps
    }

    fn take_swap(&mut self, index: usize) -> Option<Diagnosis> {
        let swaps = self.swaps(index);
        let best = swaps.iter().min_by_key(|swap| swap.rank)?;
        let alike = swaps.iter().filter(|swap| swap.partner == best.partner);
        let suspects =
            [0, 1].map(|half| suspect(best.cables[half], alike.clone().map(|swap| swap.cables[half])));
        self.mark_explained(index, best.cables[0]);
        self.mark_explained(best.partner, best.cables[1]);
        best.gaps.iter().for_each(|&gap| self.gaps[gap] = None);
        Some(Diagnosis::Swapped(suspects))
    }

    fn take_single(&mut self, index: usize) -> Option<Diagnosis> {
        let fills = self
            .readings(index)
            .filter_map(|(_, cable)| Some((cable, self.gaps_from(cable[0]).next()?)))
            .collect_vec();
        let (diagnosis, cable) = match fills.first() {
            Some(&(cable, (gap, home))) => {
                let diagnosis = Diagnosis::Misplaced(
                    suspect(cable, fills.iter().map(|&(cable, _)| cable)),
                    home.to_vec(),
                );
                self.gaps[gap] = None;
                (diagnosis, cable)
            }
            None => {
                let (_, cable) = self.readings(index).next()?;
                (Diagnosis::Extra(suspect(cable, self.readings(index).map(|(_, cable)| cable))), cable)
            }
        };
        self.mark_explained(index, cable);
        Some(diagnosis)
    }

    /// Marks a cable as explained, so that no second finding blames it.
    fn mark_explained(&mut self, index: usize, cable: Cable) {
        self.surplus[index] = None;
        for &other in self.surplus_at.get(&cable[0].switch).into_iter().flatten() {
            self.surplus[other]
                .iter_mut()
                .for_each(|surplus| surplus.0.retain(|own| !own.contains(&cable[0])));
        }
    }
}
