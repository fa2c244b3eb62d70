//! Follows the nodes before an ensemble, to learn how each feature comes from a column of the table.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::attributes::tensor_numbers;
use super::operators;
use super::symbolic::{Cells, Symbol, Vocabulary};
use crate::error::Built;
use crate::import::onnx::Attributes;
use crate::import::onnx::proto::{DataType, GraphProto, NodeProto, ValueInfoProto};
use crate::limits;
use crate::model::forest::{Categories, Draft, Intake, Pipeline, Recipe, Unseen};

/// The number of features that `ensemble` reads, and how `nodes` make them from `inputs`, whose columns are
/// concatenated.
pub fn read(
    graph: &GraphProto,
    inputs: &[&ValueInfoProto],
    nodes: &[&NodeProto],
    ensemble: &NodeProto,
) -> Built<(usize, Intake)> {
    let mut symbols = HashMap::new();
    for tensor in &graph.initializer {
        symbols.insert(&tensor.name, Symbol::Constant(tensor_numbers(tensor)?));
    }
    let (mut columns, mut text_columns) = (0, Vec::new());
    for input in inputs {
        let cells = columns_of(input, columns).map_err(|cause| format!("input {:?}: {cause}", input.name))?;
        text_columns
            .extend(cells.recipes.iter().filter(|_| cells.kind == DataType::String).map(|recipe| recipe.column));
        columns += cells.recipes.len();
        symbols.insert(&input.name, Symbol::Cells(cells));
    }

    let (mut words, mut work, attributes_read) = (Vocabulary::default(), 1, RefCell::default());
    for node in nodes {
        let fail = |cause| format!("{} (node {:?}): {cause}", node.op_type, node.name);
        let find = |name: &String| match symbols.get(name) {
            None if !name.is_empty() => Err(fail(format!("nothing before it gives {name:?}"))),
            found => Ok(found),
        };
        let operands = node.input.iter().map(find).collect::<Built<Vec<_>>>()?;
        for operand in operands.iter().flatten() {
            work += match operand {
                Symbol::Cells(cells) => cells.recipes.iter().map(|recipe| recipe.stages.len() + 1).sum(),
                Symbol::Constant(numbers) => numbers.len(),
            };
        }
        Draft::within(work, limits::PIPELINE_STAGES, "stages in its pipeline")?;
        let attributes = Attributes::tracked(&node.attribute, &attributes_read);
        let result = operators::apply(&node.op_type, attributes, &operands, &mut words).map_err(fail)?;
        attributes.refuse_unread().map_err(fail)?;
        symbols.extend(node.output.first().map(|name| (name, result)));
    }

    let features = match ensemble.input.first().and_then(|name| symbols.remove(name)) {
        Some(Symbol::Cells(cells)) if cells.kind != DataType::String => cells.recipes,
        _ => return Err("the trees do not read numbers that come from the graph's inputs".into()),
    };
    let values: Arc<[String]> = words.words().into();
    let categories = |column| (column, Categories { values: values.clone(), unseen: Unseen::LeftToPipeline });
    // A pipeline that was converted from a pandas frame has an input for each column, under its name.
    let has_names = columns == inputs.len() && (columns > 1 || !text_columns.is_empty());
    let count = features.len();
    let intake = Intake {
        names: inputs.iter().filter(|_| has_names).map(|input| input.name.clone()).collect(),
        categories: text_columns.into_iter().map(categories).collect(),
        pipeline: Some(Pipeline { columns, features }),
        ..Intake::default()
    };
    Ok((count, intake))
}

/// The table's columns that a graph input stands for, starting at column `first`.
fn columns_of(input: &ValueInfoProto, first: usize) -> Built<Cells> {
    let shape: Option<Vec<usize>> = input.lengths().get(1..).and_then(|lengths| lengths.iter().copied().collect());
    let shape = shape.ok_or("its number of columns is left open; convert the pipeline with a row as its example")?;
    let end = Draft::within(first + limits::elements(&shape)?, limits::FOREST_FEATURES, "columns")?;
    let kind = input.tensor().map_or(DataType::Undefined, |tensor| tensor.elem_type());
    let cells =
        Cells { shape, kind, recipes: (first..end).map(|column| Recipe { column, stages: Vec::new() }).collect() };
    // A fraction in a column of integers stays as it is, as scikit-learn would take it.
    if kind == DataType::Float { cells.rounded() } else { Ok(cells) }
}
