//! The second partition of a run, on a thread of its own or in turn with the first. Both ways give the same result.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::Scope;

use super::Kernel;
use super::records::Probes;
use crate::error::Error;
use crate::sim::model::Window;
use crate::sim::network::{Parcel, Snapshot};
use crate::sim::record::QueueSample;
use crate::sim::slots::Counters;
use crate::sim::{Model, Picos, Workload, WorkloadOutline, results};

/// How often a thread looks for the other's answer before it sleeps. A step is too short to sleep after each.
const SPINS: usize = 20_000;

pub(super) enum Task {
    RunUntil(Picos),
    /// Whether a channel has been blocked for this long.
    FindBlocked(Picos),
    Show(Box<Snapshot>),
}

#[derive(Default)]
pub(super) struct Report {
    pub parcel: Parcel,
    /// It has no event before this.
    pub earliest: Picos,
    pub samples: Vec<QueueSample>,
    pub fault: Option<Error>,
    pub is_blocked: bool,
    pub shown: Option<(Box<Snapshot>, Counters)>,
}

pub(super) enum Partner<'a> {
    InTurn(Box<Kernel<'a>>, Option<Box<Report>>),
    Beside(Sender<(Parcel, Task)>, Receiver<Report>),
}

/// The workload of a partition without adapters.
struct Idle;

impl Workload for Idle {
    fn outline(&self) -> WorkloadOutline {
        WorkloadOutline::default()
    }
}

/// `None` once the other thread has ended.
fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    for _ in 0..SPINS {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => std::hint::spin_loop(),
            other => return other.ok(),
        }
    }
    receiver.recv().ok()
}

impl<'a> Partner<'a> {
    pub fn new(
        model: &'a Model<'a>,
        window: Window,
        seed: u64,
        probes: Probes,
        thread: Option<&'a Scope<'a, '_>>,
    ) -> Partner<'a> {
        let make = move || {
            // A value without a size takes no memory, so none is leaked.
            let mut kernel = Kernel::new(
                model,
                Box::leak(Box::new(Idle)),
                Idle.outline(),
                window,
                seed.rotate_left(32) ^ 1,
            );
            kernel.probes = probes;
            kernel.probe();
            kernel
        };
        let Some(scope) = thread else { return Partner::InTurn(Box::new(make()), None) };
        let ((assign, tasks), (answer, reports)) = (channel::<(Parcel, Task)>(), channel::<Report>());
        scope.spawn(move || {
            let mut kernel: Kernel = make();
            while receive(&tasks)
                .is_some_and(|(parcel, task)| answer.send(kernel.carry_out(parcel, task)).is_ok())
            {
            }
        });
        Partner::Beside(assign, reports)
    }

    pub fn begin(&mut self, parcel: Parcel, task: Task) {
        match self {
            Partner::InTurn(kernel, report) => *report = Some(kernel.carry_out(parcel, task).into()),
            Partner::Beside(assign, _) => drop(assign.send((parcel, task))),
        }
    }

    pub fn finish(&mut self) -> Report {
        let report: Option<Report> = match self {
            Partner::InTurn(_, report) => report.take().map(|report| *report),
            Partner::Beside(_, reports) => receive(reports),
        };
        report.expect("the second partition answers each task")
    }
}

impl Kernel<'_> {
    fn carry_out(&mut self, mut parcel: Parcel, task: Task) -> Report {
        self.model.split.iter().for_each(|split| self.net.take_over(&mut parcel, split));
        let mut report = Report::default();
        match task {
            Task::RunUntil(time) => _ = self.run_until(time),
            Task::FindBlocked(patience) => {
                report.is_blocked = results::blocked(&self.net, patience).next().is_some()
            }
            Task::Show(mut snapshot) => {
                self.net.copy_into(&mut snapshot);
                report.shown = Some((snapshot, self.counters()));
            }
        }
        Report {
            parcel: std::mem::replace(&mut self.net.outgoing, parcel),
            earliest: self.net.wheel.earliest(),
            samples: std::mem::take(&mut self.probes.samples),
            fault: self.net.fault.take(),
            ..report
        }
    }
}
