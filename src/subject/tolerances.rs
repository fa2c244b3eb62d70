//! Fits `--tolerance` to a model's outputs.

use crate::error::{Error, Result};
use crate::model::Model;
use crate::settings::Tolerance;
use crate::text::listing;

/// The name and the shape of each output.
pub fn outputs(model: &Model) -> Vec<(&str, Vec<usize>)> {
    match model {
        Model::Forest(forest) => vec![("", vec![forest.outputs()])],
        Model::Network(network) => (network.outputs.iter().map(|&output| network.value(output)).enumerate())
            .map(|(at, value)| (network.readout.names.get(at).unwrap_or(&value.name).as_str(), value.shape.clone()))
            .collect(),
    }
}

/// The absolute tolerance of each element of the concatenated outputs, or `None` for an element that has none.
pub fn tolerances(model: &Model, given: Option<&Tolerance>) -> Result<Vec<Option<f32>>> {
    let outputs = outputs(model);
    let sizes = || outputs.iter().map(|(_, shape)| shape.iter().product::<usize>());
    let elements: usize = sizes().sum();
    // An output of class indices gets a tolerance of zero, since a class that is off by one is as wrong as any other.
    let is_index = |at| matches!(model, Model::Network(network) if network.readout.index_outputs.contains(&at));
    let mut by_tensor: Vec<Option<f32>> = (0..outputs.len()).map(|at| is_index(at).then_some(0.0)).collect();
    match given {
        None => {}
        Some(Tolerance::Elements(each)) => match each[..] {
            [all] => by_tensor.iter_mut().for_each(|tolerance| _ = tolerance.get_or_insert(all)),
            _ if each.len() == elements => return Ok(each.iter().copied().map(Some).collect()),
            _ => {
                return Err(Error::Usage(format!(
                    "--tolerance lists {} numbers, but the model has {elements} output elements; give one for all, or \
                     one for each",
                    each.len()
                )));
            }
        },
        Some(Tolerance::Tensors(_)) if matches!(model, Model::Forest(_)) => {
            return Err(Error::Usage("a forest's outputs have no names, so give --tolerance plain numbers".into()));
        }
        Some(Tolerance::Tensors(named)) => {
            let names: Vec<&str> = outputs.iter().map(|(name, _)| *name).collect();
            for (name, tolerance) in named {
                let unknown = || format!("--tolerance names {name:?}, but the model's outputs are {}", listing(&names));
                let at = names.iter().position(|known| known == name).ok_or_else(|| Error::Usage(unknown()))?;
                by_tensor[at] = Some(*tolerance);
            }
        }
    }
    Ok(by_tensor.into_iter().zip(sizes()).flat_map(|(tolerance, size)| std::iter::repeat_n(tolerance, size)).collect())
}
