//! `manifest.json`: what a folder remembers besides its routing.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::File;
use crate::error::{Error, Result};
use crate::format;
use crate::site::options::Source;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    /// Where the site keeps its OpenSM options.
    pub opensm_conf: Source,
    /// The CRC-32 of each text file as it was written, by which an edit shows.
    pub checksums: BTreeMap<String, u32>,
    /// Whether the folder was asked to hold the stages of each update.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub emits_stages: bool,
    /// Only a folder that `deploy` writes has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LiveState {
    /// The switches were read back, and held this routing.
    pub confirmed: bool,
    /// `opensm_conf` was found or named on this host, and so overrides that of a deployed folder.
    pub has_own_opensm_conf: bool,
    /// Whether the routing in `previous.bundle` was loaded through the plugin.
    pub previous_uses_plugin: bool,
    /// The hosts of the standby managers, as ssh takes them.
    pub standbys: Vec<String>,
    /// Every standby has got this routing.
    pub has_reached_standbys: bool,
    /// Tells the routing that was rolled back, which the timer does not deploy again.
    pub rejected: Option<u32>,
    /// The file that `deploy` and the plugin write their metrics to.
    pub metrics: Option<PathBuf>,
}

impl Manifest {
    /// `None` for a folder without one, such as those of format version 1.
    pub fn read(dir: &Path) -> Result<Option<Manifest>> {
        let path = dir.join(File::Manifest.name());
        let parse = |text: String| {
            serde_json::from_str(&text)
                .map_err(|error| Error::at_line(&path, error.line(), error.to_string()))
        };
        path.exists().then(|| parse(format::read_text(&path)?)).transpose()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// Replaces the manifest of a folder, and nothing else in it.
    pub fn save(&self, dir: &Path) -> Result<()> {
        format::save_bytes(&dir.join(File::Manifest.name()), self.to_json().as_bytes())
    }
}

pub(super) fn checksum(path: &Path) -> io::Result<u32> {
    let (mut file, mut hasher) =
        (BufReader::with_capacity(1 << 18, std::fs::File::open(path)?), crc32fast::Hasher::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hasher.finalize())
}
