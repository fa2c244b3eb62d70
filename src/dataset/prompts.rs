//! A language model's prompts: a text file with one on each line, or JSON Lines with the key `prompt`.

use std::path::Path;

use serde_json::Value;

use super::DataOptions;
use super::choose::choose;
use super::load::{contents, sha256};
use crate::error::{Built, Error, Result};
use crate::text;

pub struct Prompt {
    /// The prompt's position among all prompts of its file.
    pub position: usize,
    /// The number of its line, from 1.
    pub line: usize,
    pub text: String,
}

pub struct Prompts {
    pub chosen: Vec<Prompt>,
    pub sha256: String,
    /// Warnings about the file. Each names it.
    pub warnings: Vec<String>,
}

/// Reads the prompts that `options` choose, from the file or from the bytes that are `given`. Blank lines are left out.
pub fn read(options: &DataOptions, given: Option<&[u8]>) -> Result<Prompts> {
    let (path, fail) = (&options.data, |cause: String| Error::file(&options.data, cause));
    let needed = "a language model takes a text file with a prompt on each line, or JSON Lines with \"prompt\"";
    let file = contents(path, given)?.ok_or_else(|| fail(format!("this is a folder, and {needed}")))?;
    if has_extension(path, &["csv", "tsv", "npy", "npz", "gz", "parquet"]) {
        return Err(fail(needed.into()));
    }
    let text = text::decode(path, &file)?;
    if serde_json::from_str::<Vec<Value>>(&text)
        .is_ok_and(|list| list.iter().any(|it| it.is_string() || it.is_object()))
    {
        return Err(fail(format!("this is a JSON list, and {needed}")));
    }
    let lines = Vec::from_iter((1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()));
    let first = lines.first().ok_or_else(|| fail("the file has no prompt".into()))?.1.trim_start();
    let starts_an_object = first.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    let is_json = starts_an_object || has_extension(path, &["jsonl", "ndjson", "json"]);
    let prompt = |(position, (line, text)): (usize, (usize, &str))| {
        let text = if is_json { of_json(text) } else { Ok(text.to_owned()) };
        Ok(Prompt { position, line, text: text.map_err(|cause| fail(format!("line {line} {cause}")))? })
    };
    let mut all: Vec<Prompt> = lines.into_iter().enumerate().map(prompt).collect::<Result<_>>()?;
    let guessed = text::guessed_encoding(&file).map(|name| format!("the file is not UTF-8, and was read as {name}"));
    let mut warnings = Vec::from_iter(guessed);
    let positions = choose(all.len(), options, &mut warnings).map_err(fail)?;
    all.retain(|prompt| positions.binary_search(&prompt.position).is_ok());
    if let Some(Prompt { line, .. }) = all.iter().find(|it| !is_json && it.text.ends_with(char::is_whitespace)) {
        warnings.push(format!(
            "line {line} ends in white space, which is part of its prompt and can change what the model writes; \
             delete it from each line where it is not meant"
        ));
    }
    let warnings = warnings.iter().map(|warning| format!("{}: {warning}", path.display())).collect();
    Ok(Prompts { chosen: all, sha256: sha256(&file), warnings })
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

fn of_json(line: &str) -> Built<String> {
    let example = "each line must be an object such as {\"prompt\": \"The valve\"}";
    let object: Value =
        serde_json::from_str(line).map_err(|cause| format!("is no JSON at column {}; {example}", cause.column()))?;
    object["prompt"].as_str().map(String::from).ok_or_else(|| format!("has no text under \"prompt\"; {example}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_at_the_end_of_a_line_is_kept_and_warned_of_unless_json_shows_it() {
        let prompts = |text: &str| read(&DataOptions::default(), Some(text.as_bytes())).unwrap();
        let spaced = prompts("The valve\r\n\r\nThe pump \r\n");
        assert_eq!(spaced.chosen[1].text, "The pump ");
        assert!(spaced.warnings[0].contains("line 3 ends in white space"), "{:?}", spaced.warnings);
        for clean in ["The valve\r\nThe pump\r\n", "{\"prompt\": \"The pump \"}\n"] {
            assert_eq!(prompts(clean).warnings, Vec::<String>::new());
        }
    }
}
