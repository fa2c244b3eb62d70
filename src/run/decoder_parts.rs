//! The outcomes of a language model by kind of projection and by block.

use super::estimates::Estimator;
use crate::results::Outcomes;

/// The scopes within which transformers numbers a decoder's blocks.
const BLOCKS: [&str; 2] = ["transformer.h.", "model.layers."];

/// The outcomes of each kind of projection over all blocks, and those of each block. The field `layer` names each.
pub fn outcomes(estimator: &Estimator<'_>) -> [Vec<Outcomes>; 2] {
    let all = estimator.all();
    [0, 1].map(|which| {
        let mut parts: Vec<(&str, Vec<usize>)> = Vec::new();
        for (tensor, cells) in estimator.tensors(&all) {
            let name = kind_and_block(tensor)[which];
            match parts.iter_mut().find(|(known, _)| *known == name) {
                Some((_, own)) => own.extend(cells),
                None => parts.push((name, cells.to_vec())),
            }
        }
        parts
            .iter()
            .map(|(name, cells)| Outcomes { layer: Some((*name).into()), ..estimator.outcomes(cells) })
            .collect()
    })
}

/// A tensor's kind, such as `mlp.up_proj`, and its block, such as `model.layers.3`. Outside the blocks, both are the
/// tensor's module. Check bits belong with their data.
fn kind_and_block(tensor: &str) -> [&str; 2] {
    let end = [".weight", ".bias", ".output"].into_iter().find_map(|end| tensor.find(end));
    let module = &tensor[..end.unwrap_or(tensor.len())];
    match BLOCKS.into_iter().find_map(|scope| module.strip_prefix(scope)?.split_once('.')) {
        Some((_, kind)) => [kind, &module[..module.len() - kind.len() - 1]],
        None => [module; 2],
    }
}
