//! Builds what runs need, checks all of them before any starts, and runs them on all cores.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::network::Network;
use super::{Comparison, Raw, Run, Seeds, Study, events};
use crate::error::{Error, Result};
use crate::format::simulation::{read_flow_sizes, read_goal, read_trace};
use crate::ops::jobs;
use crate::progress::{Progress, SILENT};
use crate::routing::{Detours, HopChoices, Job, RoutedFabric};
use crate::sim::record::Recording;
use crate::sim::timeline::Incident;
use crate::sim::workload::{Environment, Mix};
use crate::sim::{Inputs, Model, Options, Results, Settings, Workload};
use crate::site::folder;
use crate::traffic::{Files, Pattern, Picos, Size};
use crate::{engine, verify};

/// One run with one seed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Trial {
    pub run: usize,
    pub seed: u64,
}

/// The fabrics, tables and files of some of a study's runs.
pub(crate) struct Runner<'a> {
    study: &'a Study,
    networks: Vec<Network>,
    network_of: FxHashMap<usize, usize>,
    files: Files,
    additions: Vec<Additions>,
    additions_of: FxHashMap<usize, usize>,
    pub raw: Option<Raw>,
}

/// What the engines and the verifier work out for a run's settings, beyond its tables.
struct Additions {
    choices: Option<HopChoices>,
    incidents: Vec<Incident>,
    /// After the last event.
    has_lost_hosts: bool,
}

impl Additions {
    fn new(routed: &RoutedFabric, settings: &Settings) -> Result<Additions> {
        settings.check()?;
        let proved = |detours: Detours| {
            let mut choices: HopChoices = engine::hop_choices(&routed.fabric, detours)?;
            choices.vls =
                verify::vls_of_choices(&routed.fabric, &choices).min(settings.ugal.vls.unwrap_or(u8::MAX));
            let refused =
                |why: String| Error::Refused(format!("the verifier refuses the adaptive routes: {why}"));
            verify::prove_choices(&routed.fabric, &choices).map(|()| choices).map_err(refused)
        };
        let (incidents, has_lost_hosts) =
            events::incidents(routed, &settings.events, settings.manager.staged)?;
        Ok(Additions { choices: settings.detours().map(proved).transpose()?, incidents, has_lost_hosts })
    }
}

impl<'a> Runner<'a> {
    pub fn new(study: &'a Study, trials: &[Trial], progress: Progress) -> Result<Runner<'a>> {
        let mut runner = Runner {
            study,
            networks: Vec::new(),
            network_of: FxHashMap::default(),
            files: Files::default(),
            additions: Vec::new(),
            additions_of: FxHashMap::default(),
            raw: None,
        };
        let (mut known, mut known_additions) = (FxHashMap::default(), FxHashMap::default());
        let firsts = trials.iter().copied().unique_by(|trial| trial.run).collect_vec();
        for trial in &firsts {
            let run = &study.runs[trial.run];
            let network = *known.entry(format!("{:?}", run.network)).or_insert(runner.networks.len());
            if network == runner.networks.len() {
                runner.networks.push(run.network.build(progress).map_err(|error| run.name_in(error))?);
            }
            runner.read_files(run, network)?;
            runner.network_of.insert(trial.run, network);
            let own: &Settings = &run.settings;
            let key: String =
                format!("{:?}", (network, own.detours(), own.ugal.vls, &own.events, own.manager.staged));
            let additions: usize = *known_additions.entry(key).or_insert(runner.additions.len());
            if additions == runner.additions.len() {
                runner.additions.push(
                    Additions::new(&runner.networks[network].routed, own)
                        .map_err(|error| run.name_in(error))?,
                );
            }
            runner.additions_of.insert(trial.run, additions);
        }
        progress("checking the runs", 0, 0);
        let checked: Vec<_> = firsts.par_iter().map(|&trial| runner.check(trial)).collect();
        checked.into_iter().collect::<Result<()>>()?;
        Ok(runner)
    }

    fn read_files(&mut self, run: &Run, network: usize) -> Result<()> {
        let files = &mut self.files;
        for (_, class) in &run.classes {
            match &class.pattern {
                Pattern::Trace(path, format) if !files.traces.contains_key(&(path.clone(), *format)) => {
                    files.traces.insert((path.clone(), *format), read_trace(path, *format)?);
                }
                Pattern::Goal(path) if !files.programs.contains_key(path) => {
                    files.programs.insert(path.clone(), read_goal(path)?);
                }
                Pattern::Jobs(Some(path)) if !files.jobs.contains_key(path) => {
                    let jobs: Vec<Job> = match folder::is_routing(path) {
                        true => folder::read_bundle(path)?.jobs().to_vec(),
                        false => jobs::from_flows(&self.networks[network].routed.fabric, path, None)?,
                    };
                    files.jobs.insert(path.clone(), jobs);
                }
                _ => {}
            }
            if let Some(Size::File(path)) = &class.size {
                files.distributions.insert(path.clone(), read_flow_sizes(path)?);
            }
        }
        Ok(())
    }

    fn model(&self, run: usize) -> Result<Model<'_>> {
        let Network { routed, servers, .. } = &self.networks[self.network_of[&run]];
        let Additions { choices, incidents, .. } = &self.additions[self.additions_of[&run]];
        let inputs = Inputs {
            choices: choices.as_ref(),
            incidents,
            ..Inputs::new(&routed.fabric, &routed.routing, servers)
        };
        Model::new(inputs, &self.study.runs[run].settings)
    }

    /// Sets a trial up, and hands it to `then`.
    fn set_up<T>(
        &self,
        trial: Trial,
        then: impl FnOnce(Environment, &Model, &mut Mix) -> Result<T>,
    ) -> Result<T> {
        let run = &self.study.runs[trial.run];
        let staged = self.model(trial.run).and_then(|model| {
            let set_up = Environment::new(&model, &self.files);
            then(set_up, &model, &mut Mix::new(set_up, &run.classes, trial.seed)?)
        });
        staged.map_err(|error| run.name_in(error))
    }

    /// Refuses a trial in which a mechanism would add a deadlock. Tables that can deadlock by themselves
    /// may be run.
    fn check(&self, trial: Trial) -> Result<()> {
        self.set_up(trial, |Environment { fabric, routing, settings, .. }, model, mix| {
            let is_open_ended: bool = settings.duration.is_none() && mix.outline().finite;
            if is_open_ended && self.additions[self.additions_of[&trial.run]].has_lost_hosts {
                return Err(Error::Refused(
                    "its events leave hosts cut off, so it may never end; set a duration".into(),
                ));
            }
            let sets = model.port_sets();
            let own = sets.map(|_| ("the choice of ports".to_owned(), Cow::Borrowed(routing)));
            let added =
                model.added_lanes().map(|(name, routing)| (format!("the {name} lane"), Cow::Owned(routing)));
            for (what, seen) in own.into_iter().chain(added) {
                let verdict = verify::prove(fabric, &seen, sets);
                if let Some(cycle) = verdict.cycle.or(verdict.adaptive_cycle)
                    && verify::prove(fabric, routing, None).deadlock_free
                {
                    let hops =
                        cycle.iter().map(|hop| format!("{} port {} VL {}", hop.switch, hop.port, hop.vl.0));
                    return Err(Error::Refused(format!(
                        "{what} closes a credit loop: {}",
                        hops.format(" -> ")
                    )));
                }
            }
            Ok(())
        })
    }

    /// Runs the whole study, for which the runner must have been made.
    pub fn compare(&self, progress: Progress) -> Result<Comparison> {
        let trials = self.study.trials();
        let results = self.run(&trials, progress, |_, results| Ok(results))?;
        let mut results = results.into_iter();
        let by_run = self
            .study
            .runs
            .iter()
            .map(|run| Seeds::Held(results.by_ref().take(run.seeds.clone().count()).collect()));
        Ok(Comparison::new(
            self.study,
            by_run,
            trials.iter().map(|&trial| self.warnings_of(trial)).unique().collect(),
        ))
    }

    /// The settings of InfiniBand congestion control, as lines for `opensm.conf`.
    pub fn opensm_options(&self) -> Result<String> {
        let runs = self.study.runs.iter().enumerate().filter(|(_, run)| run.settings.cc_in_effect() == "ib");
        let texts = runs.map(|(index, _)| {
            let options = self.model(index)?.opensm_options()?;
            Ok(options.iter().map(|(name, value)| format!("{name} {value}\n")).join(""))
        });
        match &texts.collect::<Result<Vec<_>>>()?.into_iter().unique().collect_vec()[..] {
            [text] => Ok(text.clone()),
            [] => Err(Error::Refused("--opensm-cc needs a run with --cc ib".into())),
            _ => Err(Error::Refused(
                "the runs with `cc = \"ib\"` differ in their settings; pick one with --only".into(),
            )),
        }
    }

    /// What `keep` makes of each trial's results, in the order of `trials`.
    pub fn run<T: Send>(
        &self,
        trials: &[Trial],
        progress: Progress,
        keep: impl Fn(Trial, Value) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let done = AtomicUsize::new(0);
        let within = if trials.len() == 1 { progress } else { SILENT };
        let report =
            |done: usize| progress(&format!("{done} of {} simulations,", trials.len()), done, trials.len());
        report(0);
        let outcomes = trials.par_iter().with_max_len(1).map(|&trial| {
            let kept = keep(trial, self.simulate(trial, trials.len(), within)?);
            report(done.fetch_add(1, Ordering::Relaxed) + 1);
            kept
        });
        // All outcomes are collected first, so that the first trial's error is reported on any number of
        // threads.
        outcomes.collect::<Vec<_>>().into_iter().collect()
    }

    /// It is one of so many trials.
    fn simulate(&self, trial: Trial, trials: usize, progress: Progress) -> Result<Value> {
        self.set_up(trial, |Environment { fabric, .. }, model, mix| {
            let has_spare_core: bool = 2 * trials <= rayon::current_num_threads();
            let run = |mix: &mut Mix, recording: Option<Recording>| {
                // Built anew, since a borrowed recorder cannot be passed on for a shorter time as it is.
                let recording = recording.map(|Recording { recorder, ports, interval }| Recording {
                    recorder,
                    ports,
                    interval,
                });
                model.run(mix, trial.seed, Options { progress, has_spare_core, recording })
            };
            let mut results: Results = match &self.raw {
                Some(raw) => {
                    let suffix: String = if trials == 1 {
                        String::new()
                    } else {
                        format!("-run{}-seed{}", trial.run + 1, trial.seed)
                    };
                    let classes =
                        self.study.runs[trial.run].classes.iter().map(|class| class.0.as_str()).collect_vec();
                    raw.record(&suffix, (fabric, model, mix), &classes, |mix, recording| {
                        run(mix, Some(recording))
                    })?
                }
                None => run(mix, None)?,
            };
            if results.deadlock.is_none() {
                results.notes.extend(mix.notes());
            }
            let mut value =
                serde_json::to_value(&results).map_err(|error| Error::Refused(error.to_string()))?;
            for (class, class_figures) in mix.class_figures(Picos((results.simulated_ns * 1e3) as u64))? {
                value["classes"][class]
                    .as_object_mut()
                    .into_iter()
                    .for_each(|class| class.extend(class_figures.clone()));
            }
            Ok(value)
        })
    }

    /// The warnings about a trial's files, and whether the files agree with each other.
    pub fn warnings_of(&self, trial: Trial) -> (Vec<String>, bool) {
        let network = &self.networks[self.network_of[&trial.run]];
        // Not an error, so that one command line serves for every pattern.
        let unpaced = self.study.runs[trial.run]
            .classes
            .iter()
            .filter(|(_, class)| class.load.is_some() && !class.is_open_loop());
        let unpaced = unpaced
            .map(|(name, _)| format!("class `{name}` sends as its pattern dictates; its load has no effect"));
        (network.warnings.iter().cloned().chain(unpaced).collect(), network.consistent)
    }
}
