//! Arithmetic on items, written as formulas: `call.compute([&x], |[x]| x / (x.abs() + 1.0))`.
//!
//! Whatever depends on the input becomes nodes of the network, and the rest is worked out at load.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::call::Call;
use super::item::Item;
use crate::error::Built;
use crate::limits::FOLDED_ELEMENTS;
use crate::model::op::{Binary, Fold, Unary};

/// A part of a formula.
#[derive(Clone, Copy)]
pub struct Term<'t> {
    steps: &'t RefCell<Vec<Calculation>>,
    at: usize,
}

/// How a term is made. Each number is the position of an earlier term.
enum Calculation {
    Given(Item),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    Reduce(Fold, Vec<usize>, usize),
}

/// A term or a plain number.
pub trait Argument<'t>: Copy {
    fn beside(self, other: Term<'t>) -> Term<'t>;
}

impl<'t> Argument<'t> for Term<'t> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'t> Argument<'t> for f32 {
    fn beside(self, other: Term<'t>) -> Term<'t> {
        other.then(Calculation::Given(self.into()))
    }
}

impl<'t> Term<'t> {
    fn then(self, step: Calculation) -> Self {
        let mut steps = self.steps.borrow_mut();
        steps.push(step);
        Self { steps: self.steps, at: steps.len() - 1 }
    }

    pub fn map(self, function: Unary) -> Self {
        self.then(Calculation::Unary(function, self.at))
    }

    pub fn with(self, function: Binary, other: impl Argument<'t>) -> Self {
        self.then(Calculation::Binary(function, self.at, other.beside(self).at))
    }

    /// Reduces the term over `axes`, which stay with length 1.
    pub fn fold(self, fold: Fold, axes: &[usize]) -> Self {
        self.then(Calculation::Reduce(fold, axes.to_vec(), self.at))
    }

    pub fn abs(self) -> Self {
        self.map(Unary::ABS)
    }

    pub fn exp(self) -> Self {
        self.map(Unary::Exp)
    }

    pub fn ln(self) -> Self {
        self.map(Unary::Log)
    }

    pub fn sqrt(self) -> Self {
        self.map(Unary::Sqrt)
    }

    pub fn clip(self, low: f32, high: f32) -> Self {
        self.map(Unary::Clip { low, high })
    }

    pub fn less(self, other: impl Argument<'t>) -> Self {
        self.with(Binary::Less, other)
    }

    pub fn greater(self, other: impl Argument<'t>) -> Self {
        other.beside(self).less(self)
    }

    pub fn equal(self, other: impl Argument<'t>) -> Self {
        self.with(Binary::Equal, other)
    }

    pub fn is_nan(self) -> Self {
        self.equal(self).equal(0.0)
    }

    /// `yes` where this term is not zero, and else `no`. Infinity and NaN in the operand that is not chosen have no
    /// effect.
    pub fn choose(self, yes: impl Argument<'t>, no: impl Argument<'t>) -> Self {
        yes.beside(self).with(Binary::Keep, self) + no.beside(self).with(Binary::Keep, self.equal(0.0))
    }

    /// Rounds towards zero.
    pub fn trunc(self) -> Self {
        self.abs().map(Unary::Floor) * (1.0 - self.less(0.0) * 2.0)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'t, T: Argument<'t>> $name<T> for Term<'t> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.with(Binary::$name, other)
            }
        }

        impl<'t> $name<Term<'t>> for f32 {
            type Output = Term<'t>;
            fn $method(self, other: Term<'t>) -> Term<'t> {
                self.beside(other).with(Binary::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.with(Binary::Mul, -1.0)
    }
}

impl Call<'_, '_> {
    /// Works out `formula` on `items`, which broadcast as in NumPy.
    pub fn compute<const N: usize>(
        &mut self,
        items: [&Item; N],
        formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
    ) -> Built<Item> {
        let steps = RefCell::new(Vec::from(items.map(|item| Calculation::Given(item.clone()))));
        let last = formula(std::array::from_fn(|at| Term { steps: &steps, at })).at;
        let (mut results, mut folded) = (Vec::<Item>::new(), 0);
        for step in steps.into_inner() {
            let result = match step {
                Calculation::Given(item) => item,
                Calculation::Unary(function, x) => self.apply(function, &results[x])?,
                Calculation::Binary(function, a, b) => self.combine(function, &results[a], &results[b])?,
                Calculation::Reduce(fold, axes, x) => self.reduce(fold, &axes, &results[x])?,
            };
            folded += result.worked_out();
            if folded > FOLDED_ELEMENTS {
                return Err(format!("its constants are over the limit of {FOLDED_ELEMENTS} elements"));
            }
            results.push(result);
        }
        Ok(results.swap_remove(last))
    }

    /// Works out `formula` on the node's first inputs.
    pub fn of_inputs<const N: usize>(
        &mut self,
        formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
    ) -> Built<Item> {
        let inputs: Vec<Item> = (0..N).map(|position| self.input(position)).collect::<Built<_>>()?;
        self.compute(std::array::from_fn(|position| &inputs[position]), formula)
    }
}
