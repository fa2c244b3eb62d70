//! A tensor as a TFLite file describes it.

use bytes::Bytes;

use super::flat::{Table, damaged};
use crate::error::Built;
use crate::model::input::{Element, Quantisation};
use crate::number::{Codec, Format};

/// The type of a tensor's elements, with the schema's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::FromRepr, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[repr(i8)]
pub enum Kind {
    Float32,
    Float16,
    Int32,
    Uint8,
    Int64,
    String,
    Bool,
    Int16,
    Complex64,
    Int8,
    Float64,
    Complex128,
    Uint64,
    Resource,
    Variant,
    Uint32,
    Uint16,
    Int4,
    Bfloat16,
    Unknown,
}

impl Kind {
    /// The format of a stored word. An int64 takes two words.
    pub fn format(self) -> Built<Format> {
        let levels = |width, signed| Ok(Format::Levels { width, signed });
        match self {
            Self::Float32 => Ok(Format::F32),
            Self::Float16 => Ok(Format::F16),
            Self::Bfloat16 => Ok(Format::Bf16),
            Self::Int4 => levels(4, true),
            Self::Int8 => levels(8, true),
            Self::Uint8 | Self::Bool => levels(8, false),
            Self::Int16 => levels(16, true),
            Self::Int32 | Self::Int64 => levels(32, true),
            _ => Err(format!("tensors of type {self} are not supported")),
        }
    }

    /// Whether an activation of this type is quantised.
    pub fn is_levels(self) -> bool {
        matches!(self, Self::Int8 | Self::Uint8 | Self::Int16)
    }

    pub fn element(self) -> Built<Element> {
        let [low, high] = self.format()?.levels();
        match self {
            Self::Float32 => Ok(Element::Float),
            Self::Bool => Ok(Element::Bool),
            Self::Int8 | Self::Uint8 | Self::Int16 | Self::Int32 | Self::Int64 => Ok(Element::Integer { low, high }),
            _ => Err(format!("inputs of type {self} are not supported")),
        }
    }
}

pub struct FileTensor {
    pub name: String,
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// Whether the file leaves the length of an axis after the first open.
    pub has_open_axis: bool,
    /// The number of the tensor's buffer, and its bytes. The bytes of an activation are empty.
    pub buffer: usize,
    pub data: Bytes,
    pub scales: Vec<f32>,
    /// The address in memory of the file's list of scales.
    pub scales_address: usize,
    pub zero_points: Vec<i64>,
    /// The axis along which there is a scale for each position, if there are several.
    pub scaled_axis: usize,
    /// Whether the tensor is state that an operator keeps between calls.
    pub is_variable: bool,
    /// Why the tensor cannot be used, if the file stores it in a form that is not supported.
    pub obstacle: Option<&'static str>,
}

impl FileTensor {
    pub fn parse(table: Table<'_>, buffers: &[Bytes]) -> Built<Self> {
        let name = table.text(3, "a tensor's name")?;
        let lengths = table.list::<i32>(0, "a tensor's shape")?.into_iter().map(usize::try_from);
        let shape = lengths.collect::<Result<_, _>>();
        let shape = shape.map_err(|_| damaged(&format!("tensor {name:?} has an axis of negative length")))?;
        let buffer = table.number::<u32>(2, "a tensor's buffer")? as usize;
        let data = buffers.get(buffer).cloned().or_else(|| (buffer == 0).then(Bytes::new));
        let data = data.ok_or_else(|| damaged(&format!("tensor {name:?} names a buffer that is not there")))?;
        let mut tensor = Self {
            kind: Kind::from_repr(table.number(1, "a tensor's type")?).unwrap_or(Kind::Unknown),
            has_open_axis: table.list::<i32>(7, "a tensor's open axes")?.iter().skip(1).any(|&length| length < 0),
            is_variable: table.number(5, "a tensor")?,
            scales: Vec::new(),
            scales_address: 0,
            zero_points: Vec::new(),
            scaled_axis: 0,
            obstacle: None,
            name,
            shape,
            buffer,
            data,
        };
        if let Some(quantisation) = table.table(4, "a tensor's quantisation")? {
            tensor.scales = quantisation.list(2, "a tensor's scales")?;
            tensor.scales_address = quantisation.number::<&[u8]>(2, "a tensor's scales")?.as_ptr().addr();
            tensor.zero_points = quantisation.list(3, "a tensor's zero points")?;
            tensor.scaled_axis = quantisation.number::<u32>(6, "a tensor's quantisation")? as usize;
            if quantisation.number::<u8>(4, "a tensor's quantisation")? != 0 {
                tensor.obstacle = Some("is quantised by blocks or by a custom rule; quantise it by channel");
            }
        }
        if table.table(6, "a tensor's sparsity")?.is_some() {
            tensor.obstacle = Some("is stored sparse; convert the model without Optimize.EXPERIMENTAL_SPARSITY");
        }
        if table.number::<u32>(10, "a tensor")? != 0 {
            tensor.obstacle = Some("lies in another file; convert the model with its weights inside");
        }
        Ok(tensor)
    }

    /// The integer that means zero. Values are held less this number, so that zero padding is right for them.
    pub fn zero_point(&self) -> Built<i32> {
        let Some(&zero_point) = self.zero_points.first().filter(|_| self.kind.is_levels()) else { return Ok(0) };
        let [low, high] = self.kind.format()?.levels();
        if !(low..=high).contains(&zero_point) || self.zero_points.iter().any(|&other| other != zero_point) {
            return Err(format!("tensor {:?} needs one zero point that its type {} can hold", self.name, self.kind));
        }
        Ok(zero_point as i32)
    }

    /// The scales, of which there is at least one.
    pub fn usable_scales(&self) -> Built<&[f32]> {
        match self.scales.iter().find(|scale| !scale.is_finite() || **scale < 0.0) {
            Some(scale) => Err(format!("tensor {:?} has the scale {scale}, which no quantiser gives", self.name)),
            None if self.scales.is_empty() => Err(format!("tensor {:?} of type {} has no scale", self.name, self.kind)),
            None => Ok(&self.scales),
        }
    }

    /// The codec that gives the real numbers of a quantised tensor. An int64 has none, since it takes two words.
    pub fn real_codec(&self) -> Option<Codec> {
        let format = self.kind.format().ok().filter(|format| !format.is_float() && self.kind != Kind::Int64)?;
        // Converters give a bias the scaled axis of its kernel, which the bias itself may not have.
        let later_axes = self.shape.iter().skip(self.scaled_axis.saturating_add(1));
        let run = later_axes.fold(1, |run: usize, &length| run.saturating_mul(length)).max(1);
        let (steps, zero_points) = (self.usable_scales().ok()?.to_vec(), vec![self.zero_point().ok()?]);
        Some(Codec { steps, zero_points, run, ..Codec::plain(format) })
    }

    /// The quantisation of a tensor that has one scale.
    pub fn quantisation(&self) -> Built<Quantisation> {
        match *self.usable_scales()? {
            [scale] if scale.is_normal() && self.kind.is_levels() => {
                Ok(Quantisation { format: self.kind.format()?, scale, zero_point: self.zero_point()? })
            }
            _ => Err(format!("tensor {:?} must be of int8, uint8 or int16, with one scale above zero", self.name)),
        }
    }
}
