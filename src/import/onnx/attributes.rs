//! A node's attributes, by type.

use super::proto::{AttributeProto, AttributeType, GraphProto, TensorProto};
use crate::error::Built;

#[derive(Clone, Copy)]
pub struct Attributes<'a>(pub &'a [AttributeProto]);

impl<'a> Attributes<'a> {
    fn get(self, name: &str, kind: AttributeType) -> Built<Option<&'a AttributeProto>> {
        match self.0.iter().find(|attribute| attribute.name == name) {
            Some(attribute) if attribute.kind() != kind => Err(format!("attribute {name} has the wrong type")),
            found => Ok(found),
        }
    }

    pub fn int(self, name: &str) -> Built<Option<i64>> {
        Ok(self.get(name, AttributeType::Int)?.map(|attribute| attribute.i))
    }

    pub fn flag(self, name: &str, default: bool) -> Built<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    pub fn float(self, name: &str) -> Built<Option<f32>> {
        Ok(self.get(name, AttributeType::Float)?.map(|attribute| attribute.f))
    }

    pub fn ints(self, name: &str) -> Built<Option<&'a [i64]>> {
        Ok(self.get(name, AttributeType::Ints)?.map(|attribute| &attribute.ints[..]))
    }

    pub fn floats(self, name: &str) -> Built<Option<&'a [f32]>> {
        Ok(self.get(name, AttributeType::Floats)?.map(|attribute| &attribute.floats[..]))
    }

    pub fn strings(self, name: &str) -> Built<Option<&'a [String]>> {
        Ok(self.get(name, AttributeType::Strings)?.map(|attribute| &attribute.strings[..]))
    }

    pub fn tensor(self, name: &str) -> Built<Option<&'a TensorProto>> {
        Ok(self.get(name, AttributeType::Tensor)?.and_then(|attribute| attribute.t.as_deref()))
    }

    pub fn graph(self, name: &str) -> Built<Option<&'a GraphProto>> {
        Ok(self.get(name, AttributeType::Graph)?.and_then(|attribute| attribute.g.as_deref()))
    }

    /// What the string attribute `name` stands for among `choices`, of which the first is the default.
    pub fn choice<T: Copy>(self, name: &str, choices: &[(&str, T)]) -> Built<T> {
        let given = self.get(name, AttributeType::String)?.map(|attribute| attribute.s.as_str());
        let given = given.filter(|given| !given.is_empty()).unwrap_or(choices[0].0);
        choices.iter().find(|(choice, _)| *choice == given).map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(choice, _)| choice).collect();
            format!("{name} {given:?} is not supported, only {}", names.join(", "))
        })
    }
}
