//! The settings of `run`.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::gate::GateOptions;
use super::plan::{DEFAULT_MARGIN, Plan};
use crate::campaign::options::{Per, SelectionOptions, StoreOptions, SubjectOptions};
use crate::fault::site::{Site, default_target};
use crate::fault::target::Targets;

/// Above this many faults, `faults.csv` holds only the Unsafe ones unless more is asked for.
pub const MOST_ROWS: u64 = 2_000_000;

#[derive(Clone, Debug, Args, Serialize)]
pub struct RunOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub subject: SubjectOptions,

    #[command(flatten)]
    #[serde(flatten)]
    pub selection: SelectionOptions,

    #[command(flatten)]
    #[serde(skip)]
    pub store: StoreOptions,

    /// Which faults get a row in faults.csv [default: all, or unsafe above two million faults]
    #[arg(long, value_name = "ROWS")]
    pub per_fault: Option<PerFault>,

    /// Rerun N of the faults on the reference engine, list every disagreement, and fail if the counts do not agree
    #[arg(long, value_name = "N")]
    pub verify: Option<u64>,

    /// Show the populations and sample sizes, and run nothing
    #[arg(long)]
    #[serde(skip)]
    pub dry_run: bool,

    /// Show the time by stage, and the share of trials that each shortcut settled
    #[arg(long)]
    #[serde(skip)]
    pub profile: bool,

    #[command(flatten)]
    #[serde(flatten)]
    pub gate: GateOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PerFault {
    All,
    Unsafe,
    None,
}

impl RunOptions {
    /// The rows of `faults.csv` for a campaign of `faults`.
    pub(super) fn per_fault(&self, faults: u64) -> PerFault {
        self.per_fault.unwrap_or(if faults > MOST_ROWS { PerFault::Unsafe } else { PerFault::All })
    }

    /// These settings with the defaults that `plan` used written out, so that giving one changes no campaign.
    pub(super) fn spelt_out(&self, plan: &Plan, sites: &[Site]) -> Self {
        let mut options = Self { per_fault: Some(self.per_fault(plan.design.faults())), ..self.clone() };
        let selection = &mut options.selection;
        if selection.fault_list.is_none() {
            selection.fault.get_or_insert_default();
            let target = default_target(sites);
            if selection.targets.target.is_empty() && plan.groups.iter().all(|group| group.site.target == Some(target))
            {
                selection.targets.target.push(Targets::from(target));
            }
            if selection.count.is_none() && !selection.exhaustive {
                selection.margin.get_or_insert(DEFAULT_MARGIN);
                selection.per.get_or_insert(Per::Tensor);
            }
        }
        options
    }
}
