//! Inlines a model's local functions wherever they are called.

use std::collections::HashMap;

use prost::Message;

use super::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto};
use crate::error::Built;
use crate::limits::{INLINED_BYTES, NESTING};

/// Replaces each call in `graph` of one of `functions` by that function's nodes.
pub fn inline(graph: &mut GraphProto, functions: &[FunctionProto]) -> Built<()> {
    let functions = functions.iter().map(|it| ([&it.domain, &it.name, &it.overload].map(String::clone), it)).collect();
    Inliner { functions, calls: 0, bytes: 0 }.expand(&mut graph.node, 0)
}

struct Inliner<'a> {
    functions: HashMap<[String; 3], &'a FunctionProto>,
    calls: usize,
    /// The size of all that has been inlined. Functions that call each other twice can double it at each level.
    bytes: usize,
}

impl Inliner<'_> {
    fn expand(&mut self, nodes: &mut Vec<NodeProto>, depth: usize) -> Built<()> {
        if depth > NESTING {
            return Err(format!("its functions and branches lie in each other more than {NESTING} deep"));
        }
        for mut node in std::mem::take(nodes) {
            let Some(function) = self.functions.get(&[&node.domain, &node.op_type, &node.overload].map(String::clone))
            else {
                for branch in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
                    self.expand(&mut branch.node, depth + 1)?;
                }
                nodes.push(node);
                continue;
            };
            self.calls += 1;
            let call = Caller { node: &node, function, number: self.calls };
            let mut body = Vec::new();
            for mut inner in function.node.iter().cloned() {
                call.bind(&mut inner);
                self.bytes += inner.encoded_len() + size_of::<NodeProto>();
                if self.bytes > INLINED_BYTES {
                    return Err(format!("its functions, written out, are over the limit of {INLINED_BYTES} bytes"));
                }
                body.push(inner);
            }
            self.expand(&mut body, depth + 1)?;
            nodes.append(&mut body);
        }
        Ok(())
    }
}

struct Caller<'a> {
    node: &'a NodeProto,
    function: &'a FunctionProto,
    /// A number that makes this call's local names differ from those of every other call.
    number: usize,
}

impl Caller<'_> {
    /// Gives a copy of one of the function's nodes the names and the attributes of this call.
    fn bind(&self, inner: &mut NodeProto) {
        inner.input.iter_mut().chain(&mut inner.output).for_each(|name| self.rename(name));
        inner.name = format!("{}/{}", self.node.name, inner.name);
        inner.attribute.retain_mut(|attribute| {
            if attribute.ref_attr_name.is_empty() {
                attribute.g.iter_mut().for_each(|branch| self.bind_branch(branch));
                return true;
            }
            let mut known = self.node.attribute.iter().chain(&self.function.attribute_proto);
            let given = known.find(|given| given.name == attribute.ref_attr_name);
            given.map(|given| *attribute = AttributeProto { name: attribute.name.clone(), ..given.clone() }).is_some()
        });
    }

    fn bind_branch(&self, branch: &mut GraphProto) {
        branch.node.iter_mut().for_each(|inner| self.bind(inner));
        branch.output.iter_mut().for_each(|output| self.rename(&mut output.name));
        branch.initializer.iter_mut().for_each(|tensor| self.rename(&mut tensor.name));
    }

    fn rename(&self, name: &mut String) {
        let among = |formal: &[String]| formal.iter().position(|formal| formal == name);
        let result = among(&self.function.output).and_then(|at| self.node.output.get(at));
        *name = match (among(&self.function.input), result) {
            _ if name.is_empty() => return,
            (Some(at), _) => self.node.input.get(at).cloned().unwrap_or_default(),
            (_, Some(result)) if !result.is_empty() => result.clone(),
            _ => format!("{}_{}/{name}", self.function.name, self.number),
        };
    }
}
