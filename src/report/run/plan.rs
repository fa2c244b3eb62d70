//! A protection plan: its schemes layer by layer, the search that chose it, and the inputs for a self-test.

use std::collections::BTreeMap;

use crate::report::format::{count, counted, list, or_dash, percent, share, with_range};
use crate::report::layers::{LayerColumn, TensorName};
use crate::report::page::{Page, Section};
use crate::report::plot::{self, Axis, Point, Series, Unit};
use crate::results::PlanRow;
use crate::results::run::{GateCheck, RunSummary};
use crate::results::search::{Cause, Obstacle, PlanSearch, TriedPlan};
use crate::results::test_inputs::TestInputs;
use crate::stats::Rate;

/// A terminal lists a plan or the test inputs only up to this many rows.
const TERMINAL_ROWS: usize = 24;

/// Adds the sections on the campaign's plan and its test inputs to `page`, if it has them.
pub fn fill(page: &mut Page, summary: &RunSummary) {
    if let Some(search) = &summary.search {
        page.answer = format!("{} {}", outcome(summary, search), page.answer);
        describe_search(page.section("The search for a plan"), summary, search);
    }
    if let Some(facts) = summary.golden.protection.as_ref().filter(|facts| !facts.plan.is_empty()) {
        list_plan(page.section("The plan"), &facts.plan);
    }
    summary.test_inputs.iter().for_each(|chosen| list_test_inputs(page.section("Inputs for a self-test"), chosen));
}

/// What the search has found, and what the plan's campaign says of that.
fn outcome(summary: &RunSummary, search: &PlanSearch) -> String {
    let (extra_bits, data_bits) = (summary.golden.extra_bits.unwrap_or(0), data_bits(summary));
    let cost = format!("{} ({} of the data)", counted(extra_bits, "extra bit"), percent(share(extra_bits, data_bits)));
    let gates = summary.gate.iter().flat_map(|gate| [gate.max_unsafe, gate.max_fit]).flatten();
    match (search.found, gates.map(|check| check.passed).min().flatten()) {
        (true, Some(false)) => format!(
            "The cheapest plan that was expected to pass takes {cost}, but it fails on fresh faults. With a larger \
             --count, the search knows more."
        ),
        (true, Some(true)) => format!("The cheapest plan found takes {cost}, and passes on fresh faults."),
        (true, None) => format!("The cheapest plan found takes {cost}."),
        (false, Some(true)) => {
            format!("No plan was sure enough to pass, but the closest, which takes {cost}, passes on fresh faults.")
        }
        (false, _) => {
            let causes = list(search.held_back_by.iter().map(obstacle));
            let causes = if causes.is_empty() { causes } else { format!(" What holds it back: {causes}.") };
            let was_tried = |scheme: &str| search.schemes.iter().any(|it| it.contains(scheme));
            let may_clip = was_tried("range-check")
                && !was_tried("clip")
                && search.held_back_by.iter().any(|it| it.cause == Cause::ComputedValues);
            let hint = if may_clip { " The search tries clip only if --schemes names it." } else { "" };
            format!("No plan is shown to pass. The closest takes {cost}.{causes}{hint}")
        }
    }
}

fn data_bits(summary: &RunSummary) -> u64 {
    summary.golden.protection.as_ref().map_or(0, |facts| facts.data_bits)
}

fn obstacle(obstacle: &Obstacle) -> String {
    let tensor = obstacle.tensor.as_deref().unwrap_or_default();
    let what = match obstacle.cause {
        Cause::Schemes => format!("{tensor}, for which --schemes and --protect-tensors leave nothing better"),
        Cause::ComputedValues => format!("{tensor}, which is computed and so has no code"),
        Cause::PileUps => "upsets that pile up, which a shorter --scrub-every lowers".into(),
        Cause::FewFaults => "faults that were not run, which a larger --count lowers".into(),
        Cause::OtherInputs => {
            "inputs that were not tried, which more inputs or a shorter --scrub-every may lower".into()
        }
    };
    format!("{what} ({:.0}% of the gate's figure)", (100.0 * obstacle.share).min(100.0))
}

fn describe_search(section: &mut Section, summary: &RunSummary, search: &PlanSearch) {
    section.text(format!(
        "The search chose among {}, by {} of its own. Its curves are forecasts, and the upper one adds a margin for \
         chance. The chosen plan is ringed where its own campaign has measured it, and only that campaign decides \
         the gates.",
        list(search.schemes.clone()),
        counted(search.faults, "fault"),
    ));
    let Some(gate) = &summary.gate else { return };
    let cost = summary.golden.extra_bits.unwrap_or(0);
    if let Some(check) = gate.max_unsafe {
        let figure =
            Figure { title: "Unsafe rate", unit: Unit::Percent, flag: "--max-unsafe", of: |plan| plan.r#unsafe };
        section.figure("plans", [figure.plot(search, check, cost, summary.claimed_rate())]);
    }
    if let Some((check, fit)) = gate.max_fit.zip(summary.fit.as_ref()) {
        let title = "Unsafe with no alarm, in FIT";
        let figure = Figure { title, unit: Unit::Plain, flag: "--max-fit", of: |plan| plan.residual_fit };
        section.figure(
            if gate.max_unsafe.is_some() { "plans-fit" } else { "plans" },
            [figure.plot(search, check, cost, fit.residual)],
        );
    }
}

/// The figure that one gate judges.
struct Figure {
    title: &'static str,
    unit: Unit,
    flag: &'static str,
    of: fn(&TriedPlan) -> Option<Rate>,
}

impl Figure {
    /// Plots the figure against the extra bits of the plans that were tried. The chosen plan has the `cost` and the
    /// `measured` rate.
    fn plot(&self, search: &PlanSearch, check: GateCheck, cost: u64, measured: Rate) -> String {
        let curve = |name: &str, end: fn(Rate) -> Option<f64>| {
            let point = |plan: &TriedPlan| Some(Point::new(plan.extra_bits as f64, end((self.of)(plan)?)?));
            Series::new(name, search.tried.iter().filter_map(point))
        };
        let chosen = measured.estimate.map(|y| Point { x: cost as f64, y, spread: measured.interval() });
        let series = [
            curve("plans tried: estimate", |rate| rate.estimate),
            curve("plans tried: upper end + margin", |rate| rate.high),
            Series { is_ringed: true, ..Series::new("chosen plan, on fresh faults", chosen.into_iter()) },
        ];
        let points = || series.iter().flat_map(|series| &series.points);
        // Plans differ in cost by orders of magnitude, but only a linear axis can show a chosen plan that costs nothing.
        let across = if cost > 0 {
            Axis::log("Extra bits", Unit::Plain, points().map(|point| point.x))
        } else {
            Axis::linear("Extra bits", Unit::Plain, points().map(|point| point.x))
        };
        let up = Axis::linear(
            self.title,
            self.unit,
            points().map(|point| point.y).chain(measured.high).chain([check.limit]),
        );
        plot::lines(&across, &up, &series, &[(self.flag, check.limit)])
    }
}

fn list_plan(section: &mut Section, plan: &[PlanRow]) {
    section.also_in_terminal();
    if plan.len() > TERMINAL_ROWS {
        let mut schemes: BTreeMap<&str, [u64; 3]> = BTreeMap::new();
        for row in plan {
            let sums = schemes.entry(&row.scheme).or_default();
            *sums = [sums[0] + 1, sums[1] + row.bits, sums[2] + row.extra_bits];
        }
        let row = |(scheme, sums): (&str, [u64; 3])| [scheme.to_owned()].into_iter().chain(sums.map(count)).collect();
        section.table(&["Scheme", "Tensors", "Bits", "Extra bits"], 1, schemes.into_iter().map(row)).only_on_page();
    }
    let names = plan.iter().map(|row| TensorName { tensor: &row.tensor, layer: Some(&row.layer) });
    let rows = plan.iter().map(|it| vec![it.tensor.clone(), it.scheme.clone(), count(it.bits), count(it.extra_bits)]);
    LayerColumn::on_page(names).add_table(section, &["Tensor", "Scheme", "Bits", "Extra bits"], 2, rows);
}

fn list_test_inputs(section: &mut Section, chosen: &TestInputs) {
    let TestInputs { coverage, chosen_on, measured_on, inputs } = chosen;
    section.also_in_terminal().text(match coverage.estimate {
        None => "Too few faults were Unsafe to measure what these inputs expose. Run more with --count.".into(),
        Some(_) => format!(
            "Together these inputs expose {} of the faults that are Unsafe on any of the campaign's inputs. They were \
             chosen on {}, and measured on {} more.",
            with_range(*coverage),
            counted(*chosen_on, "Unsafe fault"),
            count(*measured_on)
        ),
    });
    if inputs.len() > TERMINAL_ROWS {
        section.only_on_page();
    }
    let rows = inputs.iter().map(|it| {
        let file = it.file.as_ref().map(|file| format!(" ({file})")).unwrap_or_default();
        vec![format!("{}{file}", it.input), or_dash(it.coverage, percent)]
    });
    section.table(&["Input", "Coverage so far"], 1, rows);
}
