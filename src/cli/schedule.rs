//! `lanewright schedule`.

use super::{Answer, Console};
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Args {}

impl Args {
    pub fn run(self, _: &Console) -> Result<Answer> {
        Err(Error::Refused("`schedule` is not available yet".into()))
    }
}
