//! The scales and zero points of a quantised tensor: checked, and matched to its elements.

use super::super::call::{Call, position};
use super::super::item::Item;
use super::super::proto::DataType;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::tensor::View;
use crate::number::{Codec, Format};

/// How scales or zero points are spread over a tensor.
#[derive(Clone, Copy)]
pub struct Spread {
    pub axis: i64,
    /// How many positions along the axis share one scale, or zero if each position has its own.
    pub block: usize,
}

impl Spread {
    pub fn along(axis: usize) -> Self {
        Self { axis: axis as i64, block: 0 }
    }

    /// The layout that makes scales or zero points of shape `parameter` broadcast over a tensor of shape `over`.
    pub fn layout(self, parameter: &[usize], over: &[usize], what: &str) -> Built<Layout> {
        if self.block == 0 && parameter.len() <= 1 && parameter.iter().all(|&length| length == 1) {
            return Ok(Layout { shape: Vec::new(), sources: vec![0] });
        }
        let axis = position(self.axis, over.len(), "axis")?;
        let mut fitting = if self.block == 0 { vec![over[axis]] } else { over.to_vec() };
        if self.block > 0 {
            fitting[axis] = over[axis].div_ceil(self.block);
        }
        if parameter != fitting {
            return Err(format!(
                "its {what} of shape {parameter:?} does not fit axis {axis} of {over:?}, which needs {fitting:?}"
            ));
        }
        if self.block > 0 {
            return Layout::select(parameter, over.to_vec(), |along, at| {
                Some(if along == axis { at / self.block } else { at })
            });
        }
        let shape = (0..over.len()).map(|along| if along == axis { over[axis] } else { 1 }).collect();
        Ok(Layout { shape, sources: (0..over[axis] as u32).collect() })
    }
}

impl Call<'_, '_> {
    /// The input at `position`, which is a scale. A scale that is known at load must be finite and not zero.
    pub fn scale(&self, position: usize) -> Built<Item> {
        let scale = self.input(position)?;
        if !self.kind(&scale).is_float() {
            return Err(format!("its scale is of type {:?}, and must be a float", self.kind(&scale)));
        }
        let known = self.array(&scale).ok();
        match known.iter().flat_map(|array| &array.values).find(|scale| **scale == 0.0 || !scale.is_finite()) {
            Some(bad) => Err(format!("it has a scale of {bad}, and each must be finite and not zero")),
            None => Ok(scale),
        }
    }

    /// The input at `position`, which is the zero point of integers of `kind`, if it is given.
    pub fn zero_point(&self, position: usize, kind: DataType) -> Built<Option<Item>> {
        match self.optional(position)? {
            Some(zero) if self.kind(&zero) != kind => {
                Err(format!("its zero point is of type {:?}, and its integers of {kind:?}", self.kind(&zero)))
            }
            zero => Ok(zero),
        }
    }

    /// The one scale of an activation, at `position`, and the one zero point after it.
    pub fn one_scale(&self, position: usize, kind: DataType) -> Built<(f32, i32)> {
        let one = |item: Item, what: &str| match self.array(&item)?.values[..] {
            [number] => Ok(number),
            _ => Err(format!("the {what} of an activation must be one number, not of shape {:?}", self.shape(&item))),
        };
        let zero_point = self.zero_point(position + 1, kind)?.map(|zero| one(zero, "zero point")).transpose()?;
        Ok((one(self.scale(position)?, "scale")? as f32, zero_point.unwrap_or(0.0) as i32))
    }

    /// The codec of `format` that applies a scale and a zero point to the elements of `view`. The scales and the zero
    /// points follow, in the order of the codec's lists.
    pub fn codec_for(
        &mut self,
        view: &View,
        format: Format,
        [scale, zero_point]: [Option<&Item>; 2],
        spread: Spread,
    ) -> Built<(Codec, [Option<View>; 2])> {
        let Some(first) = scale.or(zero_point) else { return Ok((Codec::plain(format), [None, None])) };
        let layout =
            spread.layout(&self.shape(first), &view.shape, if scale.is_some() { "scale" } else { "zero point" })?;
        let (slots, run) = match layout.shape.iter().position(|&length| length > 1) {
            None => (vec![0], 1),
            Some(axis) if view.order.is_none() && spread.block == 0 => {
                (layout.sources, view.shape[axis + 1..].iter().product())
            }
            // The view has moved the elements, or scales cover blocks, so look up the scale of each stored element
            // separately.
            Some(_) => {
                let mut slots = vec![0; self.builder.network().tensor(view.tensor).words.len()];
                let stored = view.map(|index| index);
                let picks = Layout::broadcast(&layout.shape, &view.shape)?.sources;
                stored.into_iter().zip(picks).for_each(|(index, pick)| slots[index] = layout.sources[pick as usize]);
                let run = slots.iter().take_while(|&&slot| slot == slots[0]).count();
                let regular = slots.chunks(run.max(1)).all(|same| same.iter().all(|&slot| slot == same[0]));
                let run = if regular { run.max(1) } else { 1 };
                (slots.into_iter().step_by(run).collect(), run)
            }
        };
        let layout = Layout { shape: vec![slots.len()], sources: slots };
        let mut listed =
            |item: Option<&Item>| item.map(|item| Built::Ok(self.view(item)?.rearranged(layout.clone()))).transpose();
        let views = [listed(scale)?, listed(zero_point.filter(|_| !matches!(format, Format::Fp8(_))))?];
        let values = |view: &Option<View>| {
            view.as_ref().map_or(Vec::new(), |view| view.values(self.builder.network().tensor(view.tensor)))
        };
        let zero_points = values(&views[1]).into_iter().map(|level| level as i32).collect();
        Ok((Codec { steps: values(&views[0]), zero_points, run: run.max(1), ..Codec::plain(format) }, views))
    }
}
