//! Classes of traffic, mixed into the one workload of a run.

mod batch;
mod collective;
mod goal;
mod incast;
mod jobs;
mod members;
mod pace;
mod replay;
mod shmem;
mod stream;
#[cfg(test)]
mod tests;
mod training;

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde_json::{Map, Value};

use super::{Bytes, Message, Model, Outbox, Picos, Rank, Settings, Terminals, Workload, WorkloadOutline};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::routing::{Job, Routing};
use crate::traffic::{self, Directory, Files, Pattern, Schedule};
use members::Members;
use stream::Streams;

/// The network on which the classes of a run are placed.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a> {
    pub fabric: &'a Fabric,
    pub routing: &'a Routing,
    pub terminals: &'a Terminals,
    pub settings: &'a Settings,
    pub files: &'a Files,
    model: &'a Model<'a>,
}

impl<'a> Environment<'a> {
    pub fn new(model: &'a Model<'a>, files: &'a Files) -> Environment<'a> {
        let Model { fabric, routing, terminals, settings, .. } = model;
        Environment { fabric, routing, terminals, settings, files, model }
    }
}

/// The figures that a class measures itself, beyond what the simulator sees of its messages.
pub(crate) type ClassFigures = Map<String, Value>;

/// Makes the messages of a class that reacts to arrivals.
trait Driver {
    fn start(&mut self, out: &mut Outlet);

    fn timer(&mut self, token: u64, out: &mut Outlet);

    fn sent(&mut self, _message: &Message, _out: &mut Outlet) {}

    fn delivered(&mut self, message: &Message, out: &mut Outlet);

    /// After the run, posts the next of the messages that were due and had to wait for others.
    fn post_overdue(&mut self, _out: &mut Outlet) {}

    /// When the class ended, if it has.
    fn end(&self) -> Option<Picos>;

    /// When each rank ended, if it has, for a class whose ranks also compute.
    fn rank_ends(&self) -> Vec<(Rank, Option<Picos>)> {
        Vec::new()
    }

    /// After a run whose measured time ended at `now`.
    fn class_figures(&self, _now: Picos) -> std::result::Result<ClassFigures, String> {
        Ok(ClassFigures::new())
    }
}

/// An `Outbox` that marks messages and timers as one class's, and lets none start from `end` on.
struct Outlet<'a> {
    out: &'a mut Outbox,
    class: u16,
    end: Picos,
}

const MAX_CLASSES: usize = 1000;
const TOKEN_BITS: u32 = 48;

impl Outlet<'_> {
    fn now(&self) -> Picos {
        self.out.now()
    }

    fn post(&mut self, source: Rank, destination: Rank, bytes: Bytes, tag: u64) {
        self.post_at(self.now(), source, destination, bytes, tag);
    }

    fn post_at(&mut self, created: Picos, source: Rank, destination: Rank, bytes: Bytes, tag: u64) {
        if created < self.end {
            self.out.post(Message {
                source,
                destination,
                bytes,
                class: self.class,
                created,
                tag,
                partial: false,
            });
        }
    }

    fn wake_at(&mut self, time: Picos, token: u64) {
        if time < self.end {
            self.out.wake_at(time, u64::from(self.class) << TOKEN_BITS | token);
        }
    }

    /// An outlet for the later steps of work that began in time, which may finish during the drain.
    fn finishing(&mut self) -> Outlet<'_> {
        Outlet { out: self.out, class: self.class, end: Picos::NEVER }
    }
}

/// A class, ready to run.
struct Built<'a> {
    driver: Option<Box<dyn Driver + 'a>>,
    sources: Vec<Rank>,
    /// These two are as in `sim::Class`.
    peak: f64,
    burst: Option<Bytes>,
    finite: bool,
    /// What the user should know about how the class was laid out.
    note: Option<String>,
}

impl<'a> Built<'a> {
    fn driven(driver: impl Driver + 'a, sources: Vec<Rank>, finite: bool) -> Built<'a> {
        Built { driver: Some(Box::new(driver)), sources, peak: 1.0, burst: None, finite, note: None }
    }
}

pub(crate) struct Mix<'a> {
    outline: WorkloadOutline,
    streams: Streams<'a>,
    /// By class; `None` for one that consists of streams.
    drivers: Vec<Option<Box<dyn Driver + 'a>>>,
    classes: &'a [(String, traffic::Class)],
    /// The classes whose driver has an end.
    finite: Vec<usize>,
    /// Beside endless traffic and with no duration set, the classes whose end ends the run.
    awaited: Vec<usize>,
    /// The run's duration.
    end: Picos,
    notes: Vec<String>,
}

impl<'a> Mix<'a> {
    pub fn new(
        environment: Environment<'a>,
        classes: &'a [(String, traffic::Class)],
        seed: u64,
    ) -> Result<Mix<'a>> {
        if classes.len() > MAX_CLASSES {
            let count = classes.len();
            return Err(Error::Refused(format!("{count} classes of traffic; the limit is {}", MAX_CLASSES)));
        }
        let directory = Directory::new(environment.fabric, &environment.routing.structure.host_order);
        let hosts = traffic::assign_hosts(classes, &directory, &mut Pcg64Mcg::seed_from_u64(seed))?;
        let outline = WorkloadOutline { finite: true, ..WorkloadOutline::default() };
        let mut mix = Mix {
            outline,
            streams: Streams::new(environment),
            drivers: Vec::new(),
            classes,
            finite: Vec::new(),
            awaited: Vec::new(),
            end: Picos::LIMIT,
            notes: Vec::new(),
        };
        for ((name, class), hosts) in classes.iter().zip(hosts) {
            // By name, so that adding a class leaves the traffic of the others as it was.
            let seed = seed.rotate_left(32) ^ u64::from(crc32fast::hash(name.as_bytes()));
            let added = Members::new(environment, class, hosts, seed)
                .and_then(|members| mix.add(name, members, &directory));
            added.map_err(|error| match error {
                Error::Refused(reason) => Error::Refused(format!("class `{name}`: {reason}")),
                located => located,
            })?;
        }
        if !mix.outline.finite && environment.settings.duration.is_none() {
            mix.awaited.clone_from(&mix.finite);
        }
        mix.outline.finite |= !mix.awaited.is_empty();
        mix.outline.streams = mix.streams.len();
        mix.end = environment.settings.duration(mix.outline.finite);
        Ok(mix)
    }

    fn add(&mut self, name: &str, members: Members<'a>, directory: &Directory) -> Result<()> {
        let (class, files, sl) = (members.class, members.environment.files, members.sl);
        let unread = || Error::Refused("its file has not been read".into());
        let built = match &class.pattern {
            Pattern::Collective(algorithm) => collective::build(members, algorithm)?,
            Pattern::Training(sizes) => training::build(members, *sizes)?,
            Pattern::Trace(path, format) => {
                let trace = files.traces.get(&(path.clone(), *format)).ok_or_else(unread)?;
                match class.schedule {
                    Schedule::None => replay::build(members, trace, directory)?,
                    Schedule::Cams => replay::build_batch(members, trace, directory)?,
                }
            }
            Pattern::Goal(path) => goal::build(members, files.programs.get(path).ok_or_else(unread)?)?,
            Pattern::Jobs(Some(path)) => jobs::build(members, files.jobs.get(path).ok_or_else(unread)?)?,
            Pattern::Jobs(None) => {
                let own: &[Job] = members.environment.routing.jobs();
                jobs::build(members, own)?
            }
            Pattern::Shmem(kernel) => shmem::build(members, *kernel)?,
            Pattern::Incast(senders) => incast::build(members, *senders)?,
            _ => self.streams.add(members, self.drivers.len() as u16)?,
        };
        let Built { driver, sources, peak, burst, finite, note } = built;
        self.notes.extend(note.map(|note| format!("class `{name}`: {note}")));
        self.outline.classes.push(super::Class { name: name.to_owned(), sl, sources, peak, burst });
        self.outline.finite &= finite;
        self.finite.extend((finite && driver.is_some()).then_some(self.drivers.len()));
        self.drivers.push(driver);
        Ok(())
    }

    /// For the classes whose ranks also compute: each class's number, a rank, and when that ended.
    pub fn rank_ends(&self) -> impl Iterator<Item = (u16, Rank, Option<Picos>)> {
        let drivers = (0..).zip(&self.drivers).filter_map(|(class, driver)| Some((class, driver.as_ref()?)));
        drivers.flat_map(|(class, driver)| {
            driver.rank_ends().into_iter().map(move |(rank, end)| (class, rank, end))
        })
    }

    /// What to know about the classes, after the run.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let is_running =
            |&&class: &&usize| self.drivers[class].as_ref().is_some_and(|driver| driver.end().is_none());
        let cut_short =
            |&class: &usize| format!("class `{}` had not finished when the run ended", self.classes[class].0);
        self.notes.iter().cloned().chain(self.finite.iter().filter(is_running).map(cut_short))
    }

    /// By class, after a run that ended at `now`.
    pub fn class_figures(&self, now: Picos) -> Result<BTreeMap<String, ClassFigures>> {
        let mut all = BTreeMap::new();
        for ((name, class), driver) in self.classes.iter().zip(&self.drivers) {
            let Some(driver) = driver else { continue };
            let mut class_figures = driver
                .class_figures(now.min(self.end))
                .map_err(|why| Error::Refused(format!("class `{name}`: {why}")))?;
            class_figures
                .insert("elapsed_ns".into(), driver.end().map(|end| end.since(class.start).as_ns()).into());
            all.insert(name.clone(), class_figures);
        }
        Ok(all)
    }

    fn drive(&mut self, class: u16, out: &mut Outbox, step: impl FnOnce(&mut dyn Driver, &mut Outlet)) {
        if let Some(driver) = &mut self.drivers[usize::from(class)] {
            step(driver.as_mut(), &mut Outlet { out, class, end: self.end });
            if self.awaited.contains(&class.into()) && driver.end().is_some() {
                self.awaited.retain(|&other| other != usize::from(class));
                if self.awaited.is_empty() {
                    out.finish();
                }
            }
        }
    }
}

impl Workload for Mix<'_> {
    fn outline(&self) -> WorkloadOutline {
        self.outline.clone()
    }

    #[inline]
    fn next(&mut self, stream: usize) -> Option<Message> {
        self.streams.next(stream)
    }

    fn has_ended(&self) -> bool {
        self.finite.iter().flat_map(|&class| &self.drivers[class]).all(|driver| driver.end().is_some())
    }

    fn prefetch(&self, stream: usize) {
        self.streams.prefetch(stream);
    }

    fn replay_streams(&self, end: Picos, visit: &mut dyn FnMut(Message)) {
        self.streams.replay(end, visit);
    }

    fn overdue(&mut self, end: Picos, visit: &mut dyn FnMut(Message)) {
        for (class, driver) in (0..).zip(&mut self.drivers) {
            let Some(driver) = driver else { continue };
            // A step at a time, so that a long backlog takes no memory.
            let mut out = Outbox::default();
            loop {
                driver.post_overdue(&mut Outlet { out: &mut out, class, end });
                if out.messages.is_empty() {
                    break;
                }
                out.messages.drain(..).for_each(&mut *visit);
            }
        }
    }

    fn start(&mut self, out: &mut Outbox) {
        let partial = self.streams.take_partial().into_iter();
        partial.filter(|message| message.created < self.end).for_each(|message| out.post(message));
        for class in 0..self.drivers.len() {
            self.drive(class as u16, out, |driver, out| driver.start(out));
        }
    }

    fn timer(&mut self, token: u64, out: &mut Outbox) {
        let (class, token) = ((token >> TOKEN_BITS) as u16, token & ((1 << TOKEN_BITS) - 1));
        self.drive(class, out, |driver, out| driver.timer(token, out));
    }

    fn sent(&mut self, message: &Message, out: &mut Outbox) {
        self.drive(message.class, out, |driver, out| driver.sent(message, out));
    }

    fn delivered(&mut self, message: &Message, out: &mut Outbox) {
        self.drive(message.class, out, |driver, out| driver.delivered(message, out));
    }
}
