//! Credit loops that multicast closes together with unicast on its path SLs.

use itertools::Itertools;

use super::sl_classes::{SlChoice, SlClasses};
use super::witness::{self, Witness};
use super::{Cdg, Channel, Context, CreditLoop, sweep};
use crate::fabric::{Fabric, Lid, Port, Position, SwitchId};
use crate::progress::SILENT;
use crate::routing::{MulticastGroup, Routing, Sl, Vl};

/// For each SL, the credit loop that a multicast tree over `ports` can close on it.
pub(crate) fn multicast_loops_by_sl(
    fabric: &Fabric,
    routing: &Routing,
    mlid: Lid,
    ports: Vec<Position>,
) -> Vec<Option<CreditLoop>> {
    let context = Context::new(fabric, routing);
    let (sl_classes, unicast) = unicast_cdg(&context);
    let on = |sl| {
        let group = MulticastGroup { mlid, sl, ports: ports.clone() };
        loop_with(&context, &sl_classes, unicast.copy(), &[group])
    };
    // What is safe on all SLs together is safe on each, and on one VL they cannot differ.
    match on(None) {
        Some(_) if sl_classes.vls > 1 => Sl::all().map(Some).map(on).collect(),
        for_all => vec![for_all; Sl::COUNT],
    }
}

/// The credit loop that the routing's own multicast groups can close.
pub(super) fn credit_loop(context: &Context) -> Option<CreditLoop> {
    let (sl_classes, unicast) = unicast_cdg(context);
    loop_with(context, &sl_classes, unicast, &context.routing.multicast)
}

/// The dependencies of unicast traffic, in a graph with room for the VLs of every SL.
fn unicast_cdg(context: &Context) -> (SlClasses, Cdg) {
    let mut sl_classes = SlClasses::new(context, SlChoice::Path);
    sl_classes.vls = usize::from(context.routing.sl2vl.vls());
    let graph = sweep::run(context, &sl_classes, SILENT).0.adapters;
    (sl_classes, graph)
}

fn loop_with(
    context: &Context,
    sl_classes: &SlClasses,
    graph: Cdg,
    groups: &[MulticastGroup],
) -> Option<CreditLoop> {
    let groups = || groups.iter().unique_by(|group| (group.sl, &group.ports));
    for group in groups() {
        dependencies(context, group, |held, wanted, _| {
            graph.add(held.link, held.vl.0, context.links[wanted.link].port.0, wanted.vl.0);
        });
    }
    let cycle = graph.cycle(&context.links)?;
    let explain = |held, wanted| {
        groups().find_map(|group| {
            let mut found = None;
            dependencies(context, group, |a, b, sl| {
                found = found.or(((a, b) == (held, wanted)).then_some(sl))
            });
            let destination = format!("multicast group {:#06x}", group.mlid.0);
            found.map(|sl| Witness { source: "a member".into(), destination, sl })
        })
    };
    Some(witness::name_with(context, sl_classes, &cycle, false, explain))
}

/// Any adapter on a switch of the tree may send: a send-only member is not in the tables.
pub(super) fn dependencies(
    context: &Context,
    group: &MulticastGroup,
    mut visit: impl FnMut(Channel, Channel, Sl),
) {
    let Context { fabric, routing, links, .. } = context;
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
