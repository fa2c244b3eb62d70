//! The report's section on the Unsafe rate of each input.

use crate::report::format::{count, counted, percent, share};
use crate::report::page::Section;
use crate::report::plot::{self, Axis, Bar, Point, Series, Unit};
use crate::results::run::{InputCounts, RunSummary};

/// With more inputs than this, the plot is a curve and not a bar for each input.
const MOST_BARS: usize = 16;
const MOST_POINTS: usize = 500;
const WORST_SHOWN: usize = 8;
const TITLE: &str = "Unsafe share of the input's trials";

impl InputCounts {
    fn rate(&self) -> f64 {
        share(self.tally.r#unsafe, self.trials - self.tally.not_reached)
    }

    fn name(&self) -> String {
        self.file.clone().unwrap_or_else(|| format!("input {}", self.input))
    }
}

pub fn fill(section: &mut Section, summary: &RunSummary) {
    let inputs: Vec<&InputCounts> = summary.by_input.iter().filter(|input| input.trials > 0).collect();
    const UNWEIGHTED: &str =
        "These are plain shares of the trials run, not weighted by population: they rank the inputs.";
    if inputs.len() <= MOST_BARS {
        let bar = |input: &InputCounts| Bar::new(&input.name(), input.rate(), percent(input.rate()));
        section
            .text(UNWEIGHTED)
            .plot("inputs", plot::bars(TITLE, Unit::Percent, &inputs.iter().copied().map(bar).collect::<Vec<_>>()));
        return;
    }
    let mut sorted: Vec<&InputCounts> = inputs.clone();
    sorted.sort_by(|a, b| b.rate().total_cmp(&a.rate()));
    let last = sorted.len() - 1;
    section.text(format!(
        "Over the {}, the share runs from {} to {}, with a median of {}. {UNWEIGHTED}",
        counted(inputs.len() as u64, "input"),
        percent(sorted[last].rate()),
        percent(sorted[0].rate()),
        percent((sorted[last / 2].rate() + sorted[last.div_ceil(2)].rate()) / 2.0),
    ));
    // The curve is thinned out, but keeps all of the 50 worst inputs, which matter most.
    let stride = sorted.len().div_ceil(MOST_POINTS);
    let ranks = (0..=last).filter(|&rank| rank < 50 || rank % stride == 0 || rank == last);
    let series = Series::new("", ranks.map(|rank| Point::new(rank as f64 + 1.0, sorted[rank].rate())));
    let across = Axis::linear("Inputs, the most fragile first", Unit::Rank, [sorted.len() as f64]);
    section.figure(
        "inputs",
        [plot::lines(&across, &Axis::linear(TITLE, Unit::Percent, [sorted[0].rate()]), &[series], &[])],
    );
    let row = |input: &&InputCounts| {
        let changed = summary
            .golden
            .task
            .has_top_class()
            .then(|| percent(share(input.tally.top1_changed, input.trials - input.tally.not_reached)));
        vec![input.name(), percent(input.rate()), count(input.trials), changed.unwrap_or("n/a".into())]
    };
    let header = ["The most fragile inputs", "Unsafe", "Trials", "SDC-1"];
    section.table(&header, 1, sorted.iter().take(WORST_SHOWN).map(row));
}
