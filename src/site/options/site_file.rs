//! Finds and reads the site's own OpenSM options, and the files that they name.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::generated;
use crate::error::{Error, Result};
use crate::format::ConfText;
use crate::format::opensm_conf::{self, MAX_LINE, Stated};
use crate::site::folder::File;

/// Where OpenSM looks for its files: on Debian and upstream, then on RHEL and SUSE.
const USUAL_FOLDERS: [&str; 2] = ["/etc/opensm", "/etc/rdma"];

/// Where the site keeps its options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    /// In OpenSM's usual file, if there is one.
    #[default]
    Usual,
    None,
    File(PathBuf),
}

impl Source {
    /// A path, or the word `none`. The path is made absolute, since later runs start elsewhere.
    pub fn named(path: &Path) -> Result<Source> {
        if path == Path::new("none") {
            return Ok(Source::None);
        }
        let absolute = std::path::absolute(path).map_err(Error::io(path))?;
        if !absolute.metadata().map_err(Error::io(path))?.is_file() || absolute.to_str().is_none() {
            let why = "the site's options are read again for each repair, so name a plain file, in UTF-8";
            return Err(Error::in_file(path, why));
        }
        Ok(Source::File(absolute))
    }

    /// The file that this stands for on this host.
    pub fn file(&self) -> Option<PathBuf> {
        match self {
            Source::Usual => usual(File::Conf),
            Source::None => None,
            Source::File(path) => Some(path.clone()),
        }
    }
}

fn usual(file: File) -> Option<PathBuf> {
    USUAL_FOLDERS.iter().map(|folder| Path::new(folder).join(file.name())).find(|path| path.exists())
}

/// Everything that the site has told OpenSM. Of two lines for one option, the later counts.
#[derive(Clone, Default)]
pub(crate) struct SiteOptions {
    /// Lines whose originals are elsewhere, and are copied afresh each time.
    pub(super) copied: Vec<ConfText>,
    /// Edits of the folder that this one is made from. They are copied afresh too.
    pub(super) inherited: Vec<ConfText>,
    /// Lines that someone has added to an `opensm.conf` of ours, and that exist only there.
    pub(super) edits: Vec<ConfText>,
    pub(super) stated: Stated,
}

impl SiteOptions {
    pub fn read(source: &Source) -> Result<SiteOptions> {
        let Some(path) = source.file() else { return Ok(SiteOptions::default()) };
        let text = ConfText::read(&path).map_err(|error| match error {
            Error::Io { path, source } => Error::in_file(
                &path,
                format!("the site's OpenSM options cannot be read ({source}); name them with --opensm-conf"),
            ),
            other => other,
        })?;
        if generated::is_generated(&text) {
            let why = "lanewright wrote this file; name the site's own options with --opensm-conf";
            return Err(Error::in_file(&path, why));
        }
        let is_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let mut names = text.lines.iter().filter_map(|line| Some((line, opensm_conf::option(line)?.0)));
        if let Some((line, _)) = names.clone().next().filter(|_| !names.any(|(_, name)| is_name(&name))) {
            return Err(text.error(line, "this is no options file of OpenSM: no line reads `name value`"));
        }
        Ok(SiteOptions { copied: vec![text], ..SiteOptions::default() }.restated())
    }

    /// Adds the lines that someone has put into the `opensm.conf` of a folder, to move on with it.
    pub fn with_edits_of(mut self, dir: &Path) -> Result<SiteOptions> {
        if let Some(mut text) = generated::edits_in(dir)? {
            let is_known =
                |text: &[u8]| self.edits.iter().flat_map(|own| &own.lines).any(|own| own.text == text);
            text.lines.retain(|line| !is_known(&line.text));
            self.edits.push(text);
        }
        Ok(self.restated())
    }

    /// Treats the edits so far as copies, for a folder that is made from the edited one.
    pub fn inherited(mut self) -> SiteOptions {
        self.inherited.append(&mut self.edits);
        self
    }

    /// Adds the edits that a live folder has inherited, where the folder that they came from is not asked.
    pub fn with_inherited_of(mut self, live: &Path) -> Result<SiteOptions> {
        self.edits.extend(generated::inherited_in(live)?);
        Ok(self.restated())
    }

    pub(super) fn edits_alone(&self) -> SiteOptions {
        SiteOptions { edits: self.edits.clone(), ..SiteOptions::default() }.restated()
    }

    fn restated(self) -> SiteOptions {
        SiteOptions { stated: Stated::of(self.texts().flat_map(|text| &text.lines)), ..self }
    }

    fn texts(&self) -> impl DoubleEndedIterator<Item = &ConfText> {
        self.copied.iter().chain(&self.inherited).chain(&self.edits)
    }

    /// The error for an option of the site that cannot stay.
    pub(super) fn conflict(&self, name: &str, why: &str) -> Error {
        let message = format!("the site's `{name}` conflicts with this routing: {why}");
        let mut lines = self.texts().flat_map(|text| text.lines.iter().map(move |line| (text, line)));
        match lines.rfind(|(_, line)| opensm_conf::option(line).is_some_and(|option| option.0 == name)) {
            Some((text, line)) => text.error(line, message),
            None => Error::Refused(message),
        }
    }

    /// The file that an option names, or else the one that OpenSM takes in its place.
    pub(super) fn named_file(&self, option: &str, default: File) -> Result<Option<ConfText>> {
        let is_usual =
            |path: &Path| USUAL_FOLDERS.iter().any(|dir| Path::new(dir).join(default.name()) == path);
        let path = match self.stated.get(option).map(Path::new) {
            // `opensm -c` writes the default paths, whether or not the files exist.
            Some(path) if is_usual(path) && !path.exists() => None,
            Some(path) if !path.exists() => {
                let why =
                    format!("{} must be read to keep it beside several VLs, and is missing", path.display());
                return Err(self.conflict(option, &why));
            }
            Some(path) => Some(path.to_owned()),
            None => usual(default),
        };
        path.map(|path| ConfText::read(&path)).transpose()
    }

    /// Any of them may hold a key, if only in a comment or a mistyped line.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.texts().filter(|text| !text.lines.is_empty()).map(|text| text.path.clone()).collect()
    }

    /// A note for each edit that hides another value in the site's own file.
    pub(super) fn overriding_edits(&self) -> Vec<String> {
        let own = Stated::of(self.copied.iter().flat_map(|text| &text.lines));
        let lines = self
            .inherited
            .iter()
            .chain(&self.edits)
            .flat_map(|text| text.lines.iter().map(move |line| (text, line)));
        let notes = lines.filter_map(|(text, line)| {
            let name = opensm_conf::option(line)?.0;
            let why =
                format!("this line overrides `{name}` in the site's options; delete it for those to count");
            (own.get(&name)? != self.stated.get(&name)?).then(|| text.error(line, why).to_string())
        });
        notes.collect()
    }

    /// A note for each option that is too long for OpenSM, as a `cc_cct` can be.
    pub(super) fn overlong_lines(&self) -> impl Iterator<Item = String> {
        self.texts().flat_map(|text| {
            text.lines.iter().filter(|line| line.code().len() > MAX_LINE).map(|line| {
                let why = format!("OpenSM reads only the first {MAX_LINE} bytes of this option");
                text.error(line, why).to_string()
            })
        })
    }
}
