//! Writes a folder in place of the old one, unless that would lose something or do harm.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::manifest::{self, LiveState, Manifest};
use super::staging::{self, Staging};
use super::{Emit, File, OWNERSHIP, host_file_name, is_output, stage_name};
use crate::error::{Error, Result};
use crate::format::lfts::{self, Addressing};
use crate::format::qos_policy::{self, DefaultLevel, Policy};
use crate::format::{
    ConfText, bundle, guid2lid, host_order, opensm_conf, partitions, path_sl, plain_name, sl2vl,
};
use crate::progress::Progress;
use crate::routing::{Lft, RoutedFabric};
use crate::site::manager::{self, Manager};
use crate::site::options::{self, Configuration, Deployment, Derived, SiteOptions, Source};
use crate::site::reload::Replacement;

/// Everything that goes into a folder.
pub(crate) struct Content<'a> {
    pub deployment: Deployment<'a>,
    pub emit: &'a Emit,
    pub summary: &'a str,
    /// Without the edits in the folder that is to be replaced, which are added.
    pub site: SiteOptions,
    pub source: Source,
    /// For a live folder: its state, and the bundle that `--rollback` returns to.
    pub live: Option<(LiveState, Option<&'a [u8]>)>,
    /// The tables to load before those of the routing, in order.
    pub stages: Vec<Lft>,
}

/// A folder that has been worked out, and not yet written.
pub(crate) struct Draft<'a> {
    /// With links resolved.
    pub dir: PathBuf,
    pub files: Vec<File>,
    pub configuration: Option<Configuration>,
    content: Content<'a>,
}

/// What `route` has to tell of a folder that it wrote.
pub(crate) struct Written {
    pub dir: PathBuf,
    pub files: Vec<File>,
    /// The number of stage files.
    pub stages: usize,
    pub uses_plugin: bool,
    /// The site's options file, if `opensm.conf` has taken in one.
    pub site_file: Option<PathBuf>,
    /// Each OpenSM that runs from the folder, with the options that it takes only at its next start.
    pub readers: Vec<(String, Vec<String>)>,
    pub notes: Vec<String>,
}

/// Fails now, before any work is done, for a place that cannot take a folder of this kind.
pub(crate) fn check(dir: &Path, is_live: bool) -> Result<()> {
    let target = staging::resolve(dir)?;
    if !opensm_conf::can_name(&target) {
        return Err(Error::in_file(
            &target,
            "opensm.conf cannot hold this path; choose a shorter one in UTF-8, without `#` or control characters",
        ));
    }
    let _turn = staging::wait_for_turn(&target);
    staging::check(&target, OWNERSHIP)?;
    if target.read_dir().map_or(true, |mut entries| entries.next().is_none()) {
        return Ok(());
    }
    let was_live = Manifest::read(&target)?.is_some_and(|manifest| manifest.live.is_some());
    let why = match (is_live, was_live) {
        // A site's own opensm.conf or guid2lid has a name that we use too.
        _ if !is_output(&target) => "this folder holds files that `route` did not write; name a new folder",
        (false, true) => "only `deploy` writes this live folder; route into another, and deploy that",
        (true, false) => "this is a folder of `route`; the live folder must be one that only `deploy` writes",
        _ => return Ok(()),
    };
    Err(Error::in_file(&target, why))
}

/// Puts a draft in place and gives notes. It is told of the managers that load the folder by files.
pub(crate) type Commit<'a> = &'a mut dyn FnMut(&Draft, Vec<Manager>) -> Result<Vec<String>>;

/// Replaces `dir` as a whole, or leaves it as it was. An OpenSM that reads the folder loads it at
/// its next sweep, so one that it could not load safely is refused.
pub(crate) fn write(dir: &Path, content: Content, commit: Commit) -> Result<Written> {
    let draft = Draft::new(dir, content)?;
    let (replacement, mut readers, mut by_files) = (draft.replacement(), Vec::new(), Vec::new());
    let refuse =
        |why: String| Err(Error::in_file(&draft.dir, format!("the folder stays as it is, because {why}")));
    for manager in manager::running().iter().filter(|manager| manager.reads(&draft.dir)) {
        let reload = replacement.under(manager);
        if !reload.hazards.is_empty() {
            return refuse(format!(
                "{manager} runs from it and cannot load the new one safely: {}. Stop OpenSM first, or route \
                 into another folder and use `lanewright deploy`",
                reload.hazards.join("; ")
            ));
        }
        by_files.extend((manager.stated.engine() == "file").then(|| manager.clone()));
        readers.push((manager.to_string(), [reload.routing_pending, reload.site_pending].concat()));
    }
    if let Some(hazard) = replacement.hazard_elsewhere().filter(|_| !draft.content.emit.asks_for_plugin()) {
        return refuse(format!(
            "it loads by files, and the new routing cannot: {hazard}. Keep to files with --from or --vls 1; or, \
             if no OpenSM runs from the folder, ask for the plugin with --emit all,plugin"
        ));
    }
    let mut notes = draft.notes().to_vec();
    notes.extend(commit(&draft, by_files)?);
    let Draft { dir, files, content, .. } = draft;
    let (uses_plugin, site_file) = (content.deployment.uses_plugin, content.source.file());
    Ok(Written { dir, files, stages: content.stages.len(), uses_plugin, site_file, readers, notes })
}

impl<'a> Draft<'a> {
    /// Refuses a conflict with the site's options, and a folder whose replacement would lose an edit.
    pub fn new(dir: &Path, content: Content<'a>) -> Result<Draft<'a>> {
        check(dir, content.live.is_some())?;
        let dir = staging::resolve(dir)?;
        let _turn = staging::wait_for_turn(&dir);
        check_for_edits(&dir, content.emit)?;
        let site = content.site.clone().with_edits_of(&dir)?;
        let configuration = content
            .emit
            .deploys()
            .then(|| options::configure(&dir, content.deployment, &site))
            .transpose()?;
        let mut files = content.emit.files(content.deployment.routed, configuration.as_ref());
        files.extend(matches!(content.live, Some((_, Some(_)))).then_some(File::PreviousBundle));
        if files.iter().any(|file| file.is_checksummed())
            || configuration.is_some()
            || content.source != Source::Usual
        {
            files.push(File::Manifest);
        }
        Ok(Draft { dir, files, configuration, content })
    }

    pub fn notes(&self) -> &[String] {
        self.configuration.as_ref().map_or(&[], |configuration| &configuration.notes)
    }

    pub fn routed(&self) -> &RoutedFabric {
        self.content.deployment.routed
    }

    /// The folder's copies of the site's files that would change.
    pub fn changed_site_files(&self) -> impl Iterator<Item = File> {
        [File::QosPolicy, File::Partitions].into_iter().filter(|&file| {
            let old = std::fs::read(self.dir.join(file.name())).ok();
            old.zip(self.derived(file)).is_some_and(|(old, new)| old != new.text)
        })
    }

    pub fn replacement(&self) -> Replacement<'_> {
        let stated = self.configuration.as_ref().map(|configuration| &configuration.stated);
        Replacement { dir: &self.dir, deployment: self.content.deployment, files: &self.files, stated }
    }

    /// Writes every file beside the old folder, which stays until the staging is committed. With
    /// `stage`, the forwarding tables in the text files are that stage's.
    pub fn stage(&self, stage: Option<&RoutedFabric>, progress: Progress) -> Result<Staging> {
        let mut staging = Staging::new(&self.dir, OWNERSHIP)?;
        let live = self.content.live.as_ref().map(|live| live.0.clone());
        let (opensm_conf, emits_stages) = (self.content.source.clone(), self.content.emit.has_stages());
        let mut manifest = Manifest { opensm_conf, emits_stages, live, ..Manifest::default() };
        for (lft, number) in self.content.stages.iter().zip(1..) {
            let fabric = &self.content.deployment.routed.fabric;
            staging.file(&stage_name(number), &[], |file| {
                lfts::write(fabric, lft, Addressing::ByLid, file, progress)
            })?;
        }
        for job in
            self.routed().jobs().iter().filter(|job| !job.host_file.is_empty() && self.content.live.is_none())
        {
            let lines: String = job.host_file.iter().map(|server| plain_name(server) + "\n").collect();
            staging.file(&host_file_name(&job.name), &[], |mut file| file.write_all(lines.as_bytes()))?;
        }
        for &file in stage.iter().map(|_| &File::StageBundle).chain(&self.files) {
            progress(&format!("writing {}", file.name()), 0, 0);
            let fill = |handle: &std::fs::File| self.fill(file, stage, &manifest, handle, progress);
            let path = staging.file(file.name(), &self.originals(file), fill)?;
            if file.is_checksummed() {
                manifest
                    .checksums
                    .insert(file.name().into(), manifest::checksum(&path).map_err(Error::io(&path))?);
            }
        }
        Ok(staging)
    }

    fn derived(&self, file: File) -> Option<&Derived> {
        let configuration = self.configuration.as_ref()?;
        match file {
            File::QosPolicy => configuration.policy.as_ref(),
            File::Partitions => configuration.partitions.as_ref(),
            _ => None,
        }
    }

    /// The site's files whose readers a file must not exceed. The one that it replaces is not among
    /// them, since its owner and mode are kept anyway.
    fn originals(&self, file: File) -> Vec<PathBuf> {
        let key_files =
            self.configuration.iter().filter(|_| file == File::Conf).flat_map(|own| &own.key_files);
        let included = self.derived(file).and_then(|derived| derived.includes.as_ref());
        let is_replaced =
            |path: &&PathBuf| path.canonicalize().is_ok_and(|path| path.parent() == Some(&self.dir));
        key_files.chain(included).filter(|path| !is_replaced(path)).cloned().collect()
    }

    fn fill(
        &self,
        file: File,
        stage: Option<&RoutedFabric>,
        manifest: &Manifest,
        handle: &std::fs::File,
        progress: Progress,
    ) -> std::io::Result<()> {
        let present = self.content.deployment.routed;
        let RoutedFabric { fabric, routing } = present.with_absent();
        let tables = stage.unwrap_or(present.with_absent());
        let write_lfts =
            |addressing| lfts::write(&tables.fabric, &tables.routing.lft, addressing, handle, progress);
        let mut out = BufWriter::with_capacity(1 << 18, handle);
        match (file, self.derived(file)) {
            (_, Some(derived)) => out.write_all(&derived.text),
            (File::Lfts, _) => write_lfts(Addressing::ByLid),
            (File::LftsByGuid, _) => write_lfts(Addressing::ByGuid),
            (File::StageBundle, _) => bundle::write(&tables.fabric, &tables.routing, &mut out),
            (File::Guid2Lid, _) => {
                guid2lid::write(&guid2lid::blocks(fabric, &routing.provenance.absent), &mut out)
            }
            (File::Conf, _) => self.configuration.iter().try_for_each(|own| out.write_all(&own.conf)),
            (File::Sl2Vl, _) => sl2vl::write(fabric, &routing.sl2vl, &mut out),
            (File::PathSl, _) => {
                routing.path_sl.iter().try_for_each(|table| path_sl::write(fabric, table, &mut out))
            }
            (File::QosPolicy, None) => qos_policy::write(
                fabric,
                routing,
                Policy { paths: true, default: DefaultLevel::Sl0 },
                &mut out,
            ),
            (File::Partitions, None) => partitions::multicast_sl(routing)
                .map_or(Ok(()), |sl| out.write_all(&partitions::with_multicast_on(sl, None))),
            (File::HostOrder, _) => {
                host_order::write(&present.fabric, &present.routing.structure.host_order, &mut out)
            }
            (File::Bundle, _) => bundle::write(&present.fabric, &present.routing, &mut out),
            (File::Summary, _) => writeln!(out, "{}", self.content.summary.trim_end()),
            (File::PreviousBundle, _) => {
                out.write_all(self.content.live.as_ref().and_then(|live| live.1).unwrap_or_default())
            }
            (File::Manifest, _) => out.write_all(manifest.to_json().as_bytes()),
        }?;
        out.flush()
    }
}

/// Edits of `opensm.conf` move on to the new file. Those of any other cannot, so they are refused.
fn check_for_edits(dir: &Path, emit: &Emit) -> Result<()> {
    let manifest = Manifest::read(dir)?;
    let present =
        File::all().filter(|file| file.is_checksummed() && dir.join(file.name()).exists()).collect_vec();
    let edited = match &manifest {
        Some(manifest) => present.into_iter().find(|file| {
            manifest.checksums.get(file.name()).copied() != manifest::checksum(&dir.join(file.name())).ok()
        }),
        None => edited_without_manifest(dir, &present)?,
    };
    if let Some(file) = edited {
        let advice = match file {
            File::QosPolicy | File::Partitions => "keep it elsewhere, and name it in the site's options",
            _ => "move it away first",
        };
        let why = format!("the site has written or changed this file, and it would be lost; {advice}");
        return Err(Error::in_file(&dir.join(file.name()), why));
    }
    let edits = options::generated::edits_in(dir)?.filter(|_| !emit.deploys());
    match edits.as_ref().and_then(|text| Some((text, text.lines.first()?))) {
        Some((text, line)) => {
            Err(text.error(line, "this line is the site's, and would be lost without `--emit conf`"))
        }
        None => Ok(()),
    }
}

/// A folder of format version 1 has no checksums, so its files are held against its bundle.
fn edited_without_manifest(dir: &Path, present: &[File]) -> Result<Option<File>> {
    let partitions = dir.join(File::Partitions.name());
    if partitions.exists() && !partitions::has_only_default(&ConfText::read(&partitions)?) {
        return Ok(Some(File::Partitions));
    }
    let Some(routed) = (!present.is_empty()).then(|| super::read_bundle(dir).ok()).flatten() else {
        return Ok(None);
    };
    let RoutedFabric { fabric, routing } = &routed;
    for &file in present {
        let (path, mut expected) = (dir.join(file.name()), Vec::new());
        let mut is_edited = || {
            let policy = Policy { paths: true, default: DefaultLevel::Sl0 };
            match file {
                File::Lfts => {
                    let text = std::io::BufReader::new(std::fs::File::open(&path)?);
                    return Ok(
                        lfts::first_difference(fabric, &routing.lft, Addressing::ByLid, text)?.is_some()
                    );
                }
                File::QosPolicy => qos_policy::write(fabric, routing, policy, &mut expected)?,
                File::HostOrder => host_order::write(fabric, &routing.structure.host_order, &mut expected)?,
                _ => return Ok(false),
            }
            Ok(std::fs::read(&path)? != expected)
        };
        if is_edited().map_err(Error::io(&path))? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}
