//! The order of the layers in `docs/architecture.md`, checked against what the source files import.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The layers from the top down. A module may use only the modules on later lines.
const LAYERS: &[&[&str]] = &[
    &["cli", "benchmarks"],
    &["api"],
    &["run", "sweep", "observe", "map", "code"],
    &["lifecycle"],
    &["subject"],
    &["report"],
    &["results"],
    &["settings", "monitor"],
    &["engine"],
    &["gradient"],
    &["plan"],
    &["import", "dataset", "protect"],
    &["fault", "outcome"],
    &["model"],
    &["text", "number", "stats", "damage"],
    &["limits"],
    &["memory"],
    &["error"],
];

/// A path from the crate's root.
type Name = Vec<String>;

/// Each module's source, without its comments and its tests.
fn sources(folder: &Path, module: &[String], all: &mut BTreeMap<Name, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let name = [module, &[stem.to_owned()]].concat();
        if stem == "tests" || stem == "main" {
            continue;
        } else if path.is_dir() {
            sources(&path, &name, all);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap().replace('\r', "");
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code = lines.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n");
            all.insert(if ["mod", "lib"].contains(&stem) { module.to_vec() } else { name }, code);
        }
    }
}

/// Every path in `code` that has a `::`, with groups in braces expanded.
fn paths(code: &str) -> Vec<Name> {
    let (mut found, mut path, mut braces) = (Vec::new(), Name::new(), Vec::new());
    let code = code.replace("::{", "⟨").replace("::", "·");
    for piece in code.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        let word = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric() && letter != '_');
        path.extend((!word.is_empty()).then(|| word.to_owned()));
        match &piece[word.len()..] {
            "·" => {}
            "⟨" => braces.push(path.clone()),
            end => {
                found.extend((path.len() > 1 && !word.is_empty()).then(|| path.clone()));
                braces.truncate(braces.len().saturating_sub(usize::from(end == "}")));
                path = braces.last().cloned().unwrap_or_default();
            }
        }
    }
    found
}

/// The module that defines what `path` names in `from`, if it is one of ours. Re-exports are followed.
fn resolve(all: &BTreeMap<Name, String>, from: &Name, path: &[String]) -> Option<Name> {
    let mut module = from.clone();
    for (position, word) in path.iter().enumerate() {
        match word.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if all.contains_key(&[&module[..], std::slice::from_ref(word)].concat()) => module.push(word.clone()),
            _ if position == 0 => return None,
            _ => {
                let uses = all[&module]
                    .split("use ")
                    .skip(1)
                    .flat_map(|rest| paths(rest.split_inclusive(';').next().unwrap()));
                let mut imports = uses.filter(|import| import.last() == Some(word) && import != path);
                let source = imports.next().map(|import| [&import, &path[position + 1..]].concat());
                return source.map_or(Some(module.clone()), |source| resolve(all, &module, &source));
            }
        }
    }
    Some(module)
}

fn all_sources() -> BTreeMap<Name, String> {
    let mut all = BTreeMap::new();
    sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut all);
    all
}

/// The other modules that each module uses.
fn imports() -> BTreeMap<Name, BTreeSet<Name>> {
    let all = all_sources();
    let used = |module: &Name| {
        // A re-export does not count as a use: a module that imports the name from here uses the module that defines
        // it.
        let code: String =
            all[module].split_inclusive(';').filter(|item| !item.trim().starts_with("pub use ")).collect();
        let used = paths(&code).into_iter().filter_map(|path| resolve(&all, module, &path));
        used.filter(|used| used != module).collect()
    };
    all.keys().map(|module| (module.clone(), used(module))).collect()
}

#[test]
fn a_layer_uses_only_those_below_it() {
    let depth = |name: &str| {
        LAYERS.iter().position(|layer| layer.contains(&name)).unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let (mut wrong, mut crossings) = (Vec::new(), 0);
    for (module, used) in imports().iter().filter(|(module, _)| !module.is_empty()) {
        for other in used.iter().filter(|other| other[0] != module[0]) {
            crossings += 1;
            // The report stands apart: it is made from results alone, and only the front ends and their one layer ask for it.
            if depth(&other[0]) <= depth(&module[0]) || other[0] == "report" && !["cli", "api"].contains(&&*module[0]) {
                wrong.push(format!("{} uses {}", module.join("/"), other.join("/")));
            }
        }
    }
    assert!(wrong.is_empty() && crossings > 100, "{wrong:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    let reached = |start: &Name| {
        let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(&imports[start]));
        while let Some(module) = next.pop() {
            next.extend(seen.insert(module).then(|| &imports[module]).into_iter().flatten());
        }
        seen
    };
    let reach: BTreeMap<_, _> = imports.keys().map(|module| (module, reached(module))).collect();
    let mut wrong = Vec::new();
    for (module, used) in &imports {
        let back = used.iter().filter(|&other| reach[other].contains(module));
        wrong.extend(back.map(|other| format!("{} uses {}", module.join("/"), other.join("/"))));
    }
    assert!(wrong.is_empty(), "these imports lie on circles: {wrong:#?}");
}

#[test]
fn only_the_command_line_knows_clap() {
    let knowing = all_sources().into_iter().filter(|(_, code)| code.contains("clap::"));
    assert_eq!(knowing.map(|(module, _)| module[0].clone()).collect::<BTreeSet<_>>(), ["cli".to_owned()].into());
}
