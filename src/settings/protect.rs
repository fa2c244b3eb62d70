//! One item of `--protect`: a scheme, a plan file or `auto`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::protect::Scheme;

#[derive(Clone, Debug, PartialEq)]
pub enum Protect {
    Scheme(Scheme),
    /// A plan, whose file is read only once the model is loaded. A plan that a search has made comes with its `text`.
    Plan {
        path: PathBuf,
        text: Option<String>,
    },
    /// The plan is to be searched for.
    Auto,
}

impl Protect {
    pub fn scheme(&self) -> Option<&Scheme> {
        if let Self::Scheme(scheme) = self { Some(scheme) } else { None }
    }

    /// Whether activations may get bounds. Settings alone do not tell whether a plan has any.
    pub fn may_have_guards(&self) -> bool {
        self.scheme().is_none_or(Scheme::has_guards)
    }
}

impl FromStr for Protect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            path if is_file(path) => Ok(Self::Plan { path: path.into(), text: None }),
            word if word.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            word if word.contains(['.', '/', '\\']) => Err("the name of a plan file must end in .toml".into()),
            _ => text.parse().map(Self::Scheme),
        }
    }
}

impl Serialize for Protect {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Scheme(scheme) => scheme.serialize(out),
            Self::Plan { path, .. } => out.collect_str(&std::path::absolute(path).as_ref().unwrap_or(path).display()),
            Self::Auto => out.serialize_str("auto"),
        }
    }
}

fn is_file(item: &str) -> bool {
    Path::new(item.trim()).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// The items of the list in `text`. A comma after the start of a path belongs to that path.
pub fn items(text: &str) -> Vec<String> {
    text.split(',').fold(Vec::new(), |mut items: Vec<String>, piece| {
        match items.last_mut().filter(|last| last.contains(['/', '\\']) && !is_file(last)) {
            Some(path) => *path += &format!(",{piece}"),
            None => items.push(piece.into()),
        }
        items
    })
}

/// The list in `text`, with `change` applied to the path of each plan file.
pub fn with_files(text: &str, change: impl Fn(&str) -> String) -> String {
    let changed = |item: String| if is_file(&item) { change(item.trim()) } else { item };
    Vec::from_iter(items(text).into_iter().map(changed)).join(",")
}
