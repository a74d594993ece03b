mod failures;
mod generators;
mod miswiring;
mod recognition;

use super::{Hints, Shape, recognise};
use crate::fabric::{Fabric, Links};

fn shape(fabric: &Fabric) -> Shape {
    recognise(fabric, &Links::new(fabric), &Hints::default())
}

fn described(fabric: &Fabric) -> String {
    shape(fabric).view(fabric, &Links::new(fabric)).to_string()
}
