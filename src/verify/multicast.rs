//! Credit loops that multicast closes together with unicast on its path SLs.

use itertools::Itertools;

use super::planes::{Planes, SlChoice};
use super::witness::{self, Witness};
use super::{Channel, CreditLoop, Subject, survey};
use crate::fabric::{Port, Position, SwitchId};
use crate::progress::SILENT;
use crate::routing::{MulticastGroup, Sl, Vl};

pub(super) fn credit_loop(subject: &Subject) -> Option<CreditLoop> {
    let mut planes = Planes::new(subject, SlChoice::Path);
    planes.vls = usize::from(subject.routing.sl2vl.vls());
    let graph = survey::run(subject, &planes, SILENT).0.adapters;
    let groups = || subject.routing.multicast.iter().unique_by(|group| (group.sl, &group.ports));
    for group in groups() {
        dependencies(subject, group, |held, wanted, _| {
            graph.add(held.link as u32, held.vl.0, subject.links[wanted.link].port.0, wanted.vl.0);
        });
    }
    let cycle = graph.cycle(&subject.links)?;
    let explain = |held, wanted| {
        groups().find_map(|group| {
            let mut found = None;
            dependencies(subject, group, |a, b, sl| {
                found = found.or(((a, b) == (held, wanted)).then_some(sl))
            });
            let destination = format!("multicast group {:#06x}", group.mlid.0);
            found.map(|sl| Witness { source: "a member".into(), destination, sl })
        })
    };
    Some(witness::name_with(subject, &planes, &cycle, false, explain))
}

/// Any adapter on a switch of the tree may send: a send-only member is not in the tables.
pub(super) fn dependencies(
    subject: &Subject,
    group: &MulticastGroup,
    mut visit: impl FnMut(Channel, Channel, Sl),
) {
    let Subject { fabric, routing, links, .. } = subject;
    let listed = |switch: SwitchId| {
        let rest = &group.ports[group.ports.partition_point(|at| at.switch < switch)..];
        rest.iter().take_while(move |at| at.switch == switch).map(|at| at.port)
    };
    let vl = |input: Position, output: Port, sl: Sl| {
        Some(routing.sl2vl.row(input.switch, input.port, output).vl(sl)).filter(|&vl| vl != Vl::DROP)
    };
    let sls = Sl::all().filter(|&sl| group.sl.is_none_or(|own| own == sl));
    for (exit, sl) in group.ports.iter().cartesian_product(sls) {
        let Some(link) = links.at(exit.switch, exit.port) else { continue };
        let from_switches = links
            .leaving(exit.switch)
            .iter()
            .filter(|other| other.port != exit.port && group.ports.binary_search(&other.far()).is_ok());
        let from_adapters = fabric.endpoints_of(exit.switch).map(|endpoint| fabric[endpoint].position);
        let inputs = from_switches.map(|other| other.near()).chain(from_adapters);
        let far = links[link].far();
        for held in inputs.filter_map(|input| vl(input, exit.port, sl)).unique() {
            for port in listed(far.switch).filter(|&port| port != far.port) {
                let wanted = links
                    .at(far.switch, port)
                    .and_then(|link| Some(Channel { link, vl: vl(far, port, sl)? }));
                if let Some(wanted) = wanted {
                    visit(Channel { link, vl: held }, wanted, sl);
                }
            }
        }
    }
}
