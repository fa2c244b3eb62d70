//! A report as plain data, which the HTML template and the terminal render. The template escapes all of it but the
//! plots, which escape their own text.

use askama::Template;

use super::plot::Plot;

#[derive(Default, Template)]
#[template(path = "report.html")]
pub struct Page {
    pub title: String,
    /// What the gates have decided, the failed ones first.
    pub verdicts: Vec<Verdict>,
    /// What a reader must know before believing the answer.
    pub notices: Vec<String>,
    /// The answer, in a sentence or two.
    pub answer: String,
    /// The command that would narrow the interval, if that is too wide to act on.
    pub advice: Option<String>,
    /// Sentences on which faults, inputs and rule the answer covers.
    pub scope: String,
    pub sections: Vec<Section>,
    pub definitions: Definitions,
}

/// What one gate has decided.
pub struct Verdict {
    /// Whether the gate passed. It is `None` until the whole campaign is counted.
    pub passed: Option<bool>,
    pub text: String,
}

/// The terms that a report uses, each with its definition.
pub type Definitions = Vec<(&'static str, String)>;

impl Page {
    /// Adds an empty section, and returns it to be filled.
    pub fn section(&mut self, title: &str) -> &mut Section {
        self.sections.push_mut(Section::new(title))
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.sections.iter().flat_map(|section| &section.blocks).filter_map(|block| match block {
            Element::Figure(figure) => Some(figure),
            _ => None,
        })
    }
}

pub struct Section {
    pub title: String,
    pub blocks: Vec<Element>,
}

pub enum Element {
    Text(String),
    Figure(Figure),
    Table(Table),
    /// A list of names, each with its value or definition.
    Terms(Vec<(String, String)>),
    Command(String),
}

pub struct Figure {
    /// The name of the figure's file, without `.svg`.
    pub name: String,
    pub svg: String,
}

pub struct Table {
    pub header: Vec<String>,
    /// How many columns at the left hold text. The others hold numbers.
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

impl Section {
    pub fn new(title: &str) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    pub fn text(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Element::Text(text.into()))
    }

    pub fn command(&mut self, command: String) -> &mut Self {
        self.push(Element::Command(command))
    }

    pub fn notes(&mut self, texts: impl IntoIterator<Item = String>) -> &mut Self {
        self.blocks.extend(texts.into_iter().map(Element::Text));
        self
    }

    pub fn plot(&mut self, name: &str, plot: Plot) -> &mut Self {
        self.figure(name, plot.parts).notes(plot.note)
    }

    /// Adds a plot, which may come in several parts.
    pub fn figure(&mut self, name: &str, parts: impl IntoIterator<Item = String>) -> &mut Self {
        for (part, svg) in parts.into_iter().enumerate() {
            let name = if part == 0 { name.to_owned() } else { format!("{name}-{}", part + 1) };
            self.push(Element::Figure(Figure { name, svg }));
        }
        self
    }

    pub fn table(
        &mut self,
        header: &[&str],
        text_columns: usize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> &mut Self {
        let header = header.iter().map(|&name| name.to_owned()).collect();
        self.push(Element::Table(Table { header, text_columns, rows: rows.into_iter().collect() }))
    }

    pub fn terms(&mut self, terms: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> &mut Self {
        self.push(Element::Terms(terms.into_iter().map(|(name, meaning)| (name.into(), meaning.into())).collect()))
    }

    fn push(&mut self, block: Element) -> &mut Self {
        self.blocks.push(block);
        self
    }
}
