//! The tensors in a pipeline. Each element is a *recipe*: the steps that compute it from a column of the table.

use std::collections::HashMap;

use crate::error::Built;
use crate::import::onnx::proto::DataType;
use crate::model::forest::{Recipe, RecipeStage};

/// A value that a pipeline's operator reads or writes.
#[derive(Clone, Debug)]
pub enum Symbol {
    Constant(Vec<f64>),
    Cells(Cells),
}

/// A tensor that depends on a row of the table.
#[derive(Clone, Debug)]
pub struct Cells {
    /// The tensor's shape, without the batch axis.
    pub shape: Vec<usize>,
    pub kind: DataType,
    pub recipes: Vec<Recipe>,
}

/// Numbers every string that a pipeline mentions, so that recipes need only numbers.
#[derive(Default)]
pub struct Vocabulary(HashMap<String, usize>);

impl Vocabulary {
    pub fn code(&mut self, word: &str) -> f64 {
        let next = self.0.len();
        *self.0.entry(word.to_owned()).or_insert(next) as f64
    }

    pub fn words(self) -> Vec<String> {
        let mut words: Vec<_> = self.0.into_iter().collect();
        words.sort_by_key(|(_, code)| *code);
        words.into_iter().map(|(word, _)| word).collect()
    }
}

impl Cells {
    /// Appends a stage to every recipe. `numbers` has one parameter for all recipes, or one for each position on the
    /// last axis.
    pub fn each(mut self, numbers: &[f64], stage: impl Fn(f64) -> RecipeStage) -> Built<Self> {
        let width = self.shape.last().copied().unwrap_or(1);
        if ![1, width].contains(&numbers.len()) {
            return Err(format!("it has {} numbers for {width} columns", numbers.len()));
        }
        self.recipes
            .iter_mut()
            .zip(numbers.iter().cycle())
            .for_each(|(recipe, &number)| recipe.stages.push(stage(number)));
        Ok(self)
    }

    pub fn then(mut self, stage: &RecipeStage) -> Self {
        self.recipes.iter_mut().for_each(|recipe| recipe.stages.push(stage.clone()));
        self
    }

    /// Rounds the values as the type `kind` does.
    pub fn cast(self, kind: DataType) -> Built<Self> {
        let cells = match kind {
            _ if (kind == DataType::String) != (self.kind == DataType::String) => {
                return Err("a cast between text and numbers is not supported".into());
            }
            DataType::Float => self.then(&RecipeStage::RoundToF32),
            DataType::Int32 | DataType::Int64 => self.then(&RecipeStage::Truncate),
            DataType::Bool => self.then(&RecipeStage::IsEqual(0.0)).then(&RecipeStage::IsEqual(0.0)),
            DataType::Double | DataType::String => self,
            other => return Err(format!("the type {other:?} is not supported")),
        };
        Ok(Self { kind, ..cells })
    }

    /// Rounds the result of arithmetic to the tensor's own type.
    pub fn rounded(self) -> Built<Self> {
        let kind = self.kind;
        self.cast(kind)
    }

    /// Converts an ONNX axis, which counts the batch axis and may be negative, to a position in `shape`.
    pub fn axis(&self, axis: i64) -> Built<usize> {
        let position = if axis < 0 { self.shape.len() as i64 + axis } else { axis - 1 };
        let position = usize::try_from(position).ok().filter(|&position| position < self.shape.len());
        position.ok_or(format!("axis {axis} is not one of the axes within a row"))
    }

    /// The runs of recipes that span `axis` and all later axes.
    pub fn blocks(&self, axis: usize) -> std::slice::Chunks<'_, Recipe> {
        self.recipes.chunks(self.shape[axis..].iter().product())
    }
}
