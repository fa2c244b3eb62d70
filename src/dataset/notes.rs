//! What a reader has to say beside the values that it read.

use crate::model::RuleNumber;

#[derive(Debug, Default)]
pub struct Notes {
    pub warnings: Vec<String>,
    /// The `warnings` that tell how single lines were taken, which may explain a wrong number of rows.
    pub about_lines: Vec<String>,
    /// The latest change of bitstorm's readers that affects this data.
    pub rule_number: RuleNumber,
}

impl Notes {
    pub fn warn_of_lines(&mut self, warning: String) {
        self.about_lines.push(warning.clone());
        self.warn(warning);
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}

/// "line 7", or "lines 7, 9, 12" with only the first few of many.
pub fn lines_named(lines: &[u64]) -> String {
    let first: Vec<String> = lines.iter().take(5).map(u64::to_string).collect();
    match lines.len() {
        1 => format!("line {}", first[0]),
        0..=5 => format!("lines {}", first.join(", ")),
        count => format!("lines {} and {} more", first.join(", "), count - first.len()),
    }
}
