//! The report on flips in machine code.

use std::collections::HashMap;

use serde::Deserialize;

use super::Definitions;
use super::format::{count, counted, list, percent, share};
use super::page::Page;
use super::plot::{self, Bar, Unit};
use super::results::Results;
use crate::code::Event;
use crate::error::Result;

const FUNCTIONS_SHOWN: usize = 25;
/// C++ names run to thousands of letters.
const LONGEST_NAME: usize = 160;

#[derive(Deserialize)]
struct Summary {
    isa: String,
    code_bytes: u64,
    #[serde(flatten)]
    total: Figures,
    functions: Vec<Figures>,
}

#[derive(Deserialize)]
struct Figures {
    #[serde(default)]
    name: String,
    code_bits: u64,
    critical_bits: u64,
    events: HashMap<String, f64>,
}

impl Figures {
    fn chance(&self, event: Event) -> f64 {
        self.events.get(event.name()).copied().unwrap_or(0.0)
    }

    /// The expected number of its bits whose flip ends in a flow error.
    fn flow_errors(&self) -> f64 {
        self.chance(Event::FlowError) * self.code_bits as f64
    }

    fn short_name(&self) -> String {
        match self.name.char_indices().nth(LONGEST_NAME) {
            Some((end, _)) => format!("{}…", &self.name[..end]),
            None => self.name.clone(),
        }
    }

    fn row(&self, name: String) -> Vec<String> {
        [name, count(self.code_bits)].into_iter().chain(Event::ALL.map(|event| chance(self.chance(event)))).collect()
    }
}

/// Many chances here are of the order of 2^-40, and would drown a table.
fn chance(share: f64) -> String {
    if share > 0.0 && share < 0.000_05 { "<0.01%".into() } else { format!("{:.2}%", 100.0 * share) }
}

fn header(first: &str) -> Vec<&str> {
    [first, "Bits"].into_iter().chain(Event::ALL.map(Event::name)).collect()
}

pub fn fill(page: &mut Page, results: &Results) -> Result<Definitions> {
    let Summary { isa, code_bytes, total, mut functions } = results.parse()?;
    functions.sort_by(|a, b| b.flow_errors().total_cmp(&a.flow_errors()));
    let [flow, block] = [Event::FlowError, Event::BlockError].map(|event| chance(total.chance(event)));
    page.title = format!("Bit flips in the machine code of {}", results.file_name("file"));
    page.answer = format!(
        "After one flipped bit, the program runs on from the wrong place with a chance of {flow} (flow_error), and in \
         order but with wrong instructions with a chance of {block} (block_error)."
    );
    let part = |function: &Figures| function.flow_errors() / total.flow_errors();
    if let [first, _, ..] = &functions[..]
        && first.flow_errors() > 0.0
    {
        page.answer +=
            &format!(" The largest share of flow errors, {}, comes from {}.", chance(part(first)), first.short_name());
    }
    page.scope = format!(
        "{} of {isa} code in {} were flipped one at a time: {} of the file's code. {} of them have a chance of a flow \
         error, and critical.csv lists those. The program was not run, so every instruction is taken to be executed.",
        counted(total.code_bits, "bit"),
        counted(functions.len() as u64, "function"),
        percent(share(total.code_bits, code_bytes.saturating_mul(8))),
        count(total.critical_bits),
    );

    let bar = |event: Event| {
        let value = total.chance(event);
        Bar { name: event.name().into(), value, interval: None, text: chance(value) }
    };
    let section = page.section("How a flip ends");
    section.figure("events", plot::bars("Probability", Unit::Percent, &Event::ALL.map(bar)));

    let shown = &functions[..functions.len().min(FUNCTIONS_SHOWN)];
    let section = page.section("What to protect first");
    section.text(format!(
        "The {} of {} that add most to flow errors.",
        count(shown.len() as u64),
        counted(functions.len() as u64, "function")
    ));
    if total.flow_errors() > 0.0 {
        let bar = |function: &Figures| Bar {
            name: function.name.clone().chars().take(LONGEST_NAME).collect(),
            value: part(function),
            interval: None,
            text: chance(part(function)),
        };
        section.figure(
            "functions",
            plot::bars("Share of all flow errors", Unit::Percent, &shown.iter().map(bar).collect::<Vec<_>>()),
        );
    }
    section.table(&header("Function"), 1, shown.iter().map(|function| function.row(function.short_name())));
    Ok(definitions())
}

pub fn definitions() -> Definitions {
    let meaning = |event: Event| match event {
        Event::Silent => "Nothing changes.".into(),
        _ => format!("The program {}.", event.meaning()),
    };
    let mut terms: Definitions = Event::ALL.map(|event| (event.name(), meaning(event))).into();
    let assumed = "Each bit is as likely to flip as any other, a conditional jump goes each way half of the time, and an unknown address is uniform.";
    terms.push(("Probabilities", assumed.into()));
    terms
}

/// Adds the comparison of programs to `page`, and gives its answer.
pub fn compare(page: &mut Page, named: &[(&str, &Results)]) -> Result<String> {
    let totals = named
        .iter()
        .map(|&(name, results)| Ok((name, results.parse::<Summary>()?.total)))
        .collect::<Result<Vec<_>>>()?;
    let bar = |(name, total): &(&str, Figures)| {
        let value = total.chance(Event::FlowError);
        Bar { name: (*name).into(), value, interval: None, text: chance(value) }
    };
    let bars: Vec<Bar> = totals.iter().map(bar).collect();
    let section = page.section("Machine code");
    section.figure("flow-errors", plot::bars("Probability of a flow error", Unit::Percent, &bars));
    section.table(&header("Program"), 1, totals.iter().map(|(name, total)| total.row((*name).into())));
    let chances = bars.iter().map(|bar| format!("{} in {}", bar.text, bar.name));
    Ok(format!("The chance that a flipped bit of code ends in a flow error is {}.", list(chances)))
}
