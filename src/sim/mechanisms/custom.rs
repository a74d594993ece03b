//! A rate control that a user of the library supplies.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::sim::slots::{Mechanism, Needs, Offer, PerFlow, RateControl, Rng, Role, Setup, Slots};

#[derive(Clone, Default)]
pub(crate) struct Custom(Option<Arc<dyn Mechanism>>);

impl Custom {
    pub fn new(control: impl RateControl + Clone + Send + Sync + RefUnwindSafe + 'static) -> Custom {
        Custom(Some(Arc::new(Prototype(control))))
    }

    pub(in crate::sim) fn mechanism(&self) -> Option<&dyn Mechanism> {
        self.0.as_deref()
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Custom").field(&self.0.is_some()).finish()
    }
}

impl PartialEq for Custom {
    fn eq(&self, other: &Custom) -> bool {
        self.0.as_ref().map(Arc::as_ptr).map(<*const _>::cast::<()>)
            == other.0.as_ref().map(Arc::as_ptr).map(<*const _>::cast::<()>)
    }
}

/// Each run gets a copy of it.
struct Prototype<C>(C);

impl<C: RateControl + Clone + Send + Sync + RefUnwindSafe> Mechanism for Prototype<C> {
    fn offers(&self) -> Vec<Offer> {
        vec![Role::Cc.offer("custom", Needs { reads_marks: true, control_lane: true, ..Needs::default() })]
    }

    fn install<'a>(&'a self, _: &str, _: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        slots.rate = PerFlow::slot(self.0.clone());
    }
}
