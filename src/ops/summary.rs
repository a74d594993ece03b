//! The JSON object of `inspect`, `route` and `verify`. Each flattens it and adds its own fields.

use itertools::Itertools;
use serde::Serialize;

use crate::fabric::{Fabric, Links};
use crate::topology::{self, Finding, Shape, ShapeView};
use crate::verify::{Analysis, Load, Verdict};

/// Raised only when a field changes its meaning or goes.
pub(crate) const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Summary {
    pub schema: u32,
    pub fabric: Counts,
    pub topology: ShapeView,
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub tables: Option<Judged>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Counts {
    pub switches: usize,
    pub channel_adapters: usize,
    pub hosts: usize,
    pub cables: usize,
}

/// The part that needs tables.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Judged {
    /// `None` for tables from elsewhere.
    pub engine: Option<String>,
    pub vls: u8,
    pub verdict: Verdict,
    pub load: Load,
}

impl Counts {
    pub fn of(fabric: &Fabric) -> Counts {
        Counts {
            switches: fabric.switch_count(),
            channel_adapters: fabric.adapter_count(),
            hosts: match fabric.observed.planes {
                0 => fabric.host_count(),
                _ => fabric.hosts().unique_by(|&host| fabric[host].node_guid).count(),
            },
            cables: fabric.cable_count(),
        }
    }
}

impl Summary {
    pub fn new(fabric: &Fabric, links: &Links, shape: &Shape) -> Summary {
        Summary {
            schema: SCHEMA,
            fabric: Counts::of(fabric),
            topology: shape.view(fabric, links),
            findings: topology::findings(fabric, links, shape, &fabric.timeouts()),
            tables: None,
        }
    }

    /// `engine` is `Routing::engine`.
    pub fn with_tables(self, engine: &str, analysis: &Analysis) -> Summary {
        let engine = (!engine.is_empty()).then(|| engine.to_owned());
        let (verdict, load) = (analysis.verdict.clone(), analysis.load.clone());
        Summary { tables: Some(Judged { engine, vls: analysis.vls, verdict, load }), ..self }
    }
}
