//! Outcomes by tensor and by bit. Many tensors are shown by block, and the worst first.

use std::collections::{BTreeMap, HashMap};

use crate::report::basis::Basis;
use crate::report::format::{count, counted, estimate, number, or_dash, with_range};
use crate::report::labels::{self, Labels};
use crate::report::layers::{LayerColumn, titles};
use crate::report::page::{Page, Section};
use crate::report::plot::{self, Bar, HeatRow, Unit};
use crate::results::Outcomes;
use crate::results::run::RunSummary;
use crate::settings::Share;
use crate::stats::{self, Rate, Stratum};

/// With more tensors than this, plots group the tensors into blocks by name, and show only the worst single tensors.
const MOST_ROWS: usize = 30;
const WORST_SHOWN: usize = 15;
const WORST_BITS: usize = 3;

/// The Unsafe rate of some `parts` together.
pub fn pooled<'a>(summary: &RunSummary, parts: impl Iterator<Item = &'a Outcomes>) -> Rate {
    let stratum = |part: &Outcomes| {
        let population = if summary.confidence.is_some() { part.population } else { part.faults };
        Stratum::new(population, part.faults, part.rates.r#unsafe.estimate.unwrap_or(0.0) * part.faults as f64)
    };
    // The pooled interval is valid only if the sample's size was fixed beforehand and every fault was run on every
    // input.
    let is_plain =
        summary.rounds.is_none() && summary.total.trials == summary.total.faults * summary.golden.inputs as u64;
    stats::rate(
        &parts.map(stratum).collect::<Vec<_>>(),
        summary.confidence.filter(|_| is_plain && summary.preamble.complete),
    )
}

pub fn fill(page: &mut Page, summary: &RunSummary, confidence: Share, basis: &Basis) {
    let worst_first = |a: Rate, b: Rate| b.estimate.unwrap_or(-1.0).total_cmp(&a.estimate.unwrap_or(-1.0));
    let (mut tensors, is_large): (Vec<&Outcomes>, _) =
        (summary.by_tensor.iter().collect(), summary.by_tensor.len() > MOST_ROWS);
    let titles = titles(&summary.by_tensor);
    let names: Vec<&str> = titles.iter().map(String::as_str).collect();
    let title_of: HashMap<&str, &str> = tensors.iter().map(|tensor| tensor.name("")).zip(names.clone()).collect();
    let groups = match is_large {
        true => labels::blocks(&names),
        false => names.iter().enumerate().map(|(at, &name)| (name.into(), vec![at])).collect(),
    };
    let group = |(name, members): (String, Vec<usize>)| {
        let members: Vec<&Outcomes> = members.into_iter().map(|at| tensors[at]).collect();
        let rate =
            if let [only] = members[..] { only.rates.r#unsafe } else { pooled(summary, members.iter().copied()) };
        (name, rate, members)
    };
    let mut groups: Vec<(String, Rate, Vec<&Outcomes>)> = groups.into_iter().map(group).collect();
    if is_large {
        groups.sort_by(|a, b| worst_first(a.1, b.1));
        tensors.sort_by(|a, b| worst_first(a.rates.r#unsafe, b.rates.r#unsafe));
    }

    let noun = if basis.is_forest { "part of the trees" } else { "tensor" };
    let section = page.section(&format!("Outcomes per {noun}"));
    let total = summary.total.rates.r#unsafe;
    let title = if total.low < total.high {
        format!("Unsafe trials, with {confidence} intervals")
    } else {
        "Unsafe trials".into()
    };
    let mut bars = |name: &str, text: Option<String>, rates: Vec<(&str, Rate)>| {
        let bars: Vec<Bar> =
            rates.into_iter().chain([("Total", total)]).map(|(name, rate)| Bar::of_rate(name, rate)).collect();
        section.notes(text).plot(name, plot::bars(&title, Unit::Percent, &bars));
    };
    let of_groups = groups.iter().map(|(name, rate, _)| (&**name, *rate)).collect();
    if is_large {
        bars(
            "blocks",
            Some(format!("The {} by block, the highest rate first.", counted(tensors.len() as u64, "tensor"))),
            of_groups,
        );
        let worst =
            tensors.iter().take(WORST_SHOWN).map(|tensor| (title_of[tensor.name("")], tensor.rates.r#unsafe)).collect();
        bars(
            "tensors",
            Some(format!(
                "The {WORST_SHOWN} tensors with the highest rates. One with few faults may be here by chance."
            )),
            worst,
        );
    } else {
        bars("tensors", None, of_groups);
    }

    let mut cells: HashMap<&str, Vec<&Outcomes>> = HashMap::new();
    summary.by_bit.iter().for_each(|cell| cells.entry(cell.name("")).or_default().push(cell));
    table(section.also_in_terminal(), summary, &tensors, &cells, basis.is_forest);

    if summary.replaces_words() && summary.by_bit.is_empty() {
        return;
    }
    let rows = groups.iter().map(|(name, _, members)| {
        let mut by_bit: BTreeMap<u8, Vec<&Outcomes>> = BTreeMap::new();
        for cell in members.iter().filter_map(|tensor| cells.get(tensor.name(""))).flatten() {
            by_bit.entry(cell.bit.unwrap_or(0)).or_default().push(cell);
        }
        let rates = by_bit.into_iter().map(|(bit, cells)| (bit, pooled(summary, cells.into_iter()).estimate)).collect();
        HeatRow { name, width: members.iter().filter_map(|tensor| tensor.width).max(), rates }
    });
    let has_f32 = summary.by_tensor.iter().any(|tensor| tensor.width.is_none_or(|width| width == 32));
    let words = match (basis.is_forest, has_f32) {
        (true, _) => {
            " An index is a whole number and has fewer bits than a threshold or a leaf, so a column mixes unlike bits."
        }
        (_, true) => " In f32, bit 31 is the sign and bits 30 to 23 are the exponent.",
        _ => "",
    };
    let section = page.section(&format!("Unsafe per {} and bit", if is_large { "block" } else { noun }));
    section.text(format!(
        "The share of each cell's trials that are Unsafe, with the most significant bit at the left.{words} Bits that \
         a word does not have are blank. A cell with few faults can miss a rare outcome."
    ));
    section.plot("bits", plot::heat_map(&rows.collect::<Vec<_>>()));
}

fn table(
    section: &mut Section,
    summary: &RunSummary,
    tensors: &[&Outcomes],
    cells: &HashMap<&str, Vec<&Outcomes>>,
    is_forest: bool,
) {
    // The total has no worst bits if tensors differ in width, since a bit position then has no single meaning.
    let have_one_width = tensors.windows(2).all(|pair| pair[0].width == pair[1].width);
    let worst = |group: &Outcomes| match &group.tensor {
        Some(_) => worst_bits(cells.get(group.name("")).into_iter().flatten().copied()),
        None => worst_bits(summary.by_bit.iter().filter(|_| have_one_width)),
    };
    let (total, labels) = (&summary.total, Labels::new(tensors.iter().map(|tensor| tensor.name(""))));
    let row = |(name, group): (String, &Outcomes)| {
        let (rates, other) =
            (&group.rates, |rate: Rate| Rate { estimate: rate.estimate.map(|share| 1.0 - share), ..rate });
        let shares = [
            rates.masked,
            rates.safe,
            rates.top1_changed,
            rates.non_finite,
            other(rates.r#unsafe),
            other(rates.unsafe_faults),
        ];
        let start = [name, with_range(rates.r#unsafe), count(group.faults), count(group.population)];
        start
            .into_iter()
            .chain(shares.map(|rate| estimate(rate, group.trials)))
            .chain([or_dash(group.unsafe_bits, number), worst(group)])
            .chain(
                [rates.missed_objects, rates.ghost_objects].into_iter().flatten().map(|it| estimate(it, group.trials)),
            )
            .collect::<Vec<_>>()
    };
    let mut header = vec![
        if is_forest { "Part" } else { "Tensor" },
        "Unsafe",
        "Faults",
        "Population",
        "Masked",
        "Safe",
        "SDC-1",
        "Not finite",
        "SFAD/trial",
        "SFAD/fault",
        "Unsafe bits",
        "Worst bits",
    ];
    if total.missed_objects.is_some() {
        header.extend(["Missed objects", "Ghost objects"]);
    }
    let rows = labels.short.into_iter().zip(tensors.iter().copied()).chain([("Total".into(), total)]).map(row);
    LayerColumn::on_page(tensors.iter().copied()).add_table(section, &header, 1, rows);
    let minor = ["Worst bits", "Population", "Not finite", "Unsafe bits", "Missed objects", "Ghost objects"];
    section.minor_columns(&minor[usize::from(!summary.replaces_words())..]);
    let weighted = "The total weights each tensor by its population, so it is not unsafe / trials. ";
    section.notes(labels.note).text(
        "The table has shares of trials, for these inputs only. n/a does not apply to this task or method. SDC-1 (silent \
         data corruption of the first answer) is a changed top class. SFAD (safe faults, application dependent) is all \
         that is not Unsafe; per fault, it is the share of faults that are Unsafe on no input.",
    );
    section.text(format!(
        "{}The raw counts are {} Masked, {} Safe{} and {} Unsafe of {}, and {} Unsafe of {}.",
        if summary.confidence.is_some() { weighted } else { "" },
        count(total.masked),
        count(total.safe),
        summary.screen.map(|_| format!(", {} screened", count(total.screened))).unwrap_or_default(),
        count(total.r#unsafe),
        counted(total.trials, "trial"),
        count(total.unsafe_faults),
        counted(total.faults, "fault"),
    ));
}

/// The bits that bring the most Unsafe trials in `cells`, which are rows of `by_bit`.
fn worst_bits<'a>(cells: impl Iterator<Item = &'a Outcomes>) -> String {
    let mut harm: [(u8, f64); 32] = std::array::from_fn(|bit| (bit as u8, 0.0));
    for cell in cells {
        if let Some((_, sum)) = harm.get_mut(usize::from(cell.bit.unwrap_or(0))) {
            *sum += cell.unsafe_bits.unwrap_or(cell.r#unsafe as f64);
        }
    }
    harm.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    let worst: Vec<_> =
        harm[..WORST_BITS].iter().filter(|(_, harm)| *harm > 0.0).map(|(bit, _)| bit.to_string()).collect();
    if worst.is_empty() { "–".into() } else { worst.join(" ") }
}
