//! A congestion control of one's own: a window that follows the round-trip time.
//!
//! It is run beside a hot spot, and compared with no control and with DCQCN.

use std::error::Error;

use lanewright::{Fabric, Feedback, FlowContext, Pacing, Picos, Plan, Preset, RateControl, Scenario};

const PACKET: f64 = 4096.0;

/// Additive increase while packets return within the base round trip, and multiplicative decrease
/// at most once per round trip when they do not.
#[derive(Clone)]
struct DelayWindow {
    decrease: f64,
}

#[derive(Default)]
struct Flow {
    /// In bytes.
    window: f64,
    last_cut: Picos,
}

/// What the source's cable carries in one base round trip.
fn full_window(at: &FlowContext) -> f64 {
    at.line_rate / 8.0 * at.base_rtt.as_ns()
}

impl RateControl for DelayWindow {
    type Flow = Flow;

    fn on_open(&mut self, at: &FlowContext) -> Flow {
        Flow { window: full_window(at), last_cut: at.now }
    }

    fn on_send(&mut self, flow: &mut Flow, at: &FlowContext, bytes: u16) -> Pacing {
        Pacing::at_rate(at.line_rate * flow.window / full_window(at), bytes).with_window(Some(flow.window))
    }

    fn on_feedback(&mut self, flow: &mut Flow, at: &FlowContext, feedback: &Feedback) -> Option<f64> {
        if at.now.since(feedback.sent_at) <= at.base_rtt {
            flow.window += 0.25 * PACKET * f64::from(feedback.bytes) / flow.window.max(PACKET);
        } else if feedback.sent_at >= flow.last_cut {
            (flow.window, flow.last_cut) = (flow.window * (1.0 - self.decrease), at.now);
        }
        flow.window = flow.window.clamp(PACKET / 8.0, full_window(at));
        Some(flow.window)
    }
}

const SCENARIO: &str = "
duration = '2ms'
warmup = '1ms'
traffic = { pattern = 'hotspot:0.15', load = 0.5 }
variants = [{ name = 'none', cc = 'none' }, { name = 'dcqcn', cc = 'dcqcn' }, { name = 'ours' }]
";

pub fn main() -> Result<(), Box<dyn Error>> {
    let plan = Plan::new(Fabric::generate("fat-tree-128")?, &Preset::default())?;
    let scenario =
        Scenario::from_toml(SCENARIO).with_plan(&plan).with_rate_control(DelayWindow { decrease: 0.3 });
    let comparison = scenario.run()?;
    let victims = |run: &str| comparison.value(run, "classes.background.throughput").ok_or("no such figure");
    for run in ["none", "dcqcn", "ours"] {
        println!("{run:>6}: the background carries {:.2} of the 0.5 that it offers", victims(run)?);
    }
    if victims("ours")? < 0.45 || victims("none")? > 0.4 {
        return Err("the control did not protect the background".into());
    }
    Ok(())
}
