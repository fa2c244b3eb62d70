//! A node's attributes, by type.

use std::cell::RefCell;

use super::proto::{AttributeProto, AttributeType, GraphProto, TensorProto};
use crate::error::Built;

#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    list: &'a [AttributeProto],
    /// Records the position of each attribute that is read.
    read: Option<&'a RefCell<Vec<usize>>>,
}

impl<'a> Attributes<'a> {
    pub fn new(list: &'a [AttributeProto]) -> Self {
        Self { list, read: None }
    }

    /// Attributes that keep in `read` which of them have been read, for [`Self::refuse_unread`].
    pub fn tracked(list: &'a [AttributeProto], read: &'a RefCell<Vec<usize>>) -> Self {
        read.borrow_mut().clear();
        Self { list, read: Some(read) }
    }

    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.list.iter().map(|attribute| attribute.name.as_str())
    }

    /// Accepts the attributes `names` with any value, since they cannot change the node's result. The caller says why.
    pub fn have_no_effect(self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.find(name));
    }

    /// Refuses the attributes that nothing has read, which would otherwise be silently ignored.
    pub fn refuse_unread(self) -> Built<()> {
        let is_read = |position: &usize| self.read.is_none_or(|read| read.borrow().contains(position));
        match self.names().enumerate().find(|(position, _)| !is_read(position)) {
            Some((_, name)) => Err(format!("attribute {name:?} is given twice, or is not supported in this use")),
            None => Ok(()),
        }
    }

    /// Refuses the attribute `name` unless it is left out or is `actual`, which the node's other parts fix.
    pub fn confirm(self, name: &str, actual: usize) -> Built<()> {
        match self.int(name)? {
            Some(stated) if stated != actual as i64 => Err(format!("{name} is {stated}, but it has {actual}")),
            _ => Ok(()),
        }
    }

    fn find(self, name: &str) -> Option<&'a AttributeProto> {
        let position = self.names().position(|own| own == name)?;
        if let Some(read) = self.read.filter(|read| !read.borrow().contains(&position)) {
            read.borrow_mut().push(position);
        }
        Some(&self.list[position])
    }

    fn get(self, name: &str, kind: AttributeType) -> Built<Option<&'a AttributeProto>> {
        match self.find(name) {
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

    pub fn string(self, name: &str) -> Built<Option<&'a str>> {
        Ok(self.get(name, AttributeType::String)?.map(|attribute| attribute.s.as_str()))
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
        let given = self.string(name)?.filter(|given| !given.is_empty()).unwrap_or(choices[0].0);
        choices.iter().find(|(choice, _)| *choice == given).map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(choice, _)| choice).collect();
            format!("{name} {given:?} is not supported, only {}", names.join(", "))
        })
    }
}
