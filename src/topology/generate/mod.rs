//! Makes fabrics of known shapes.

mod direct;
mod draft;
mod dragonfly;
mod indirect;
mod slim_fly;
pub(crate) mod spec;

use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::error::{Error, Result};
use crate::fabric::Fabric;
use draft::Draft;
use spec::{Layout, Spec};

/// The same spec always gives the same fabric.
pub(crate) fn generate(spec: &Spec) -> Result<Fabric> {
    let mut draft = Draft::default();
    let mut rng = Pcg64::seed_from_u64(spec.seed);
    match &spec.shape {
        Layout::FatTree(shape) => indirect::fat_tree(&mut draft, shape),
        Layout::Kns(shape) => indirect::kns(&mut draft, shape),
        Layout::Dragonfly(shape) => dragonfly::dragonfly(&mut draft, shape),
        Layout::DragonflyPlus(shape) => dragonfly::dragonfly_plus(&mut draft, shape),
        Layout::Torus(shape) => direct::torus(&mut draft, shape),
        Layout::Hyperx(shape) => direct::hyperx(&mut draft, shape),
        Layout::SlimFly(shape) => slim_fly::slim_fly(&mut draft, shape),
        Layout::Random(shape) => direct::random(&mut draft, shape, &mut rng),
        Layout::Explicit(shape) => direct::explicit(&mut draft, shape),
    }?;
    // Failures have their own random stream, so that a seed gives the same shuffle however many cables
    // fail.
    draft.fail_cables(spec.fail, &mut Pcg64::from_rng(&mut rng))?;
    if spec.shuffle {
        draft.shuffle(&mut rng);
    }
    draft.finish(spec)
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidFabric { reason: otherwise.into() }) }
}

fn at_least(least: usize, name: &str, value: u16) -> Result<usize> {
    require(usize::from(value) >= least, format!("`{name}` must be at least {least}, not {value}"))?;
    Ok(value.into())
}

/// The product saturates, so that an absurd size is refused by the limit on nodes.
fn product(factors: &[usize]) -> usize {
    factors.iter().fold(1, |product, &factor| product.saturating_mul(factor))
}

/// `-2-0-1`: the digits of `index`, the last one changing fastest.
fn coordinates(mut index: usize, sizes: &[usize]) -> String {
    let mut text = String::new();
    for &size in sizes.iter().rev() {
        text.insert_str(0, &format!("-{}", index % size));
        index /= size;
    }
    text
}
