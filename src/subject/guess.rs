//! Guesses a network's task: from its labels first, then from its last operation, and then from its shape.

use crate::dataset::{InputSpec, LabelKind, ReadLabels};
use crate::model::Task;
use crate::model::network::{Ending, Network};

/// The likeliest task of a `network` whose outputs have not yet been prepared for a task.
pub fn task(network: &Network, labels: Option<&ReadLabels>) -> Task {
    if network.decoder.is_some() {
        return Task::Generation;
    }
    if !network.heads.is_empty() {
        return Task::Detection;
    }
    if network.readout.class_axis.is_some() {
        return match network.long_axes(network.outputs[0]).len() {
            0 | 1 => Task::Classification,
            2 => Task::Tokens,
            _ => Task::Segmentation,
        };
    }
    if !network.readout.index_outputs.is_empty() {
        return Task::Values;
    }
    labels.and_then(|labels| by_labels(network, labels)).unwrap_or_else(|| by_graph(network))
}

fn by_labels(network: &Network, labels: &ReadLabels) -> Option<Task> {
    let (elements, output) = (network.output_elements(), network.outputs[0]);
    let is_one_for_each_token =
        |width| network.long_axes(output).len() == 2 && network.find_tokens().is_ok_and(|rows| rows.count == width);
    let could_classify = || {
        is_one_vector(network)
            && !reconstructs(network)
            // A normalised output is an embedding, whose labels are identities and not positions in its vector.
            && !network.is_l2_normalised(output)
            && labels.are_classes_of(&InputSpec::of_network(network, elements))
    };
    match labels.kind() {
        LabelKind::Flags(width) if width == elements && network.ending != Ending::Softmax => Some(Task::MultiLabel),
        LabelKind::Numbers(width) if width == 1 || width == elements => Some(Task::Values),
        LabelKind::WholeNumbers(width) if width == elements => Some(Task::Values),
        LabelKind::Flags(width) | LabelKind::WholeNumbers(width) if is_one_for_each_token(width) => Some(Task::Tokens),
        LabelKind::Masks if network.find_pixels(false).is_ok() => Some(Task::Segmentation),
        LabelKind::TwoClasses if elements == 1 => Some(Task::Classification),
        LabelKind::TwoClasses | LabelKind::Classes if could_classify() => Some(Task::Classification),
        _ => None,
    }
}

fn by_graph(network: &Network) -> Task {
    let (&[output], []) = (&network.outputs[..], &network.constant_outputs[..]) else { return Task::Values };
    let (is_sigmoid, is_normalised) = (network.before_sigmoid(output).is_some(), network.is_l2_normalised(output));
    let takes_tokens = network.inputs.iter().any(|input| input.tokens.is_some());
    match network.long_axes(output).len() {
        _ if network.ending == Ending::Softmax => Task::Classification,
        // An autoencoder gives plain values, and so does a controller, whose actions come from a tanh.
        _ if reconstructs(network) || network.is_tanh(output) => Task::Values,
        1 if is_sigmoid => Task::MultiLabel,
        1 if is_normalised => Task::Embedding,
        1 => Task::Classification,
        2 if takes_tokens && !is_sigmoid && !is_normalised => Task::Tokens,
        _ => Task::Values,
    }
}

fn is_one_vector(network: &Network) -> bool {
    network.outputs.len() == 1
        && network.constant_outputs.is_empty()
        && network.long_axes(network.outputs[0]).len() == 1
}

/// Whether the output is as long as the input, as an autoencoder's is.
fn reconstructs(network: &Network) -> bool {
    network.output_elements() == network.value(network.input).elements()
        && network.inputs.iter().all(|input| input.tokens.is_none())
}

/// Whether the guessed `task` is doubtful, since it rests on the output's shape alone. `network` has been prepared for
/// the task, and `has_labels` says that there are labels that fit it.
pub fn is_doubtful(network: &Network, task: Task, has_labels: bool) -> bool {
    matches!(task, Task::Classification | Task::Tokens)
        && network.ending == Ending::AsInFile
        && network.readout.class_axis.is_none()
        && !has_labels
}

/// A warning that says why the guessed `task` may be wrong, and which `--task` may fit.
pub fn warning(network: &Network, task: Task, has_labels: bool) -> Option<String> {
    let output = network.outputs[0];
    let advice = match task {
        Task::Classification if network.ending == Ending::AsInFile && network.before_sigmoid(output).is_some() => {
            "they come from a sigmoid each, and the confidence is still their softmax, so if they are separate \
             probabilities, give --task multi-label"
        }
        // Most models that end in a layer are classifiers, so they get no warning. The headline still says that the
        // task is a guess.
        Task::Classification if is_doubtful(network, task, has_labels) && !network.ends_in_a_layer() => {
            "they come from neither a layer nor a softmax, so if they are no scores of classes, give --task values, \
             multi-label or embedding"
        }
        Task::Tokens if is_doubtful(network, task, has_labels) => {
            "they have no softmax and no labels, so if they are hidden states, give --task values"
        }
        _ if task != Task::Values || has_labels => return None,
        _ if !network.readout.index_outputs.is_empty() => {
            "the classes among them must stay as they are, and the others are plain numbers"
        }
        _ if network.outputs.len() > 1 => {
            "if the first scores each pixel or each token, give --task segmentation or --task tokens"
        }
        _ => match network.long_axes(output).len() {
            0 => "if its one output decides between two classes, give --task classification",
            1 => "if they are the scores of classes, give --task classification or --task multi-label",
            _ if network.value(output).shape.len() == 4 => "if they score each pixel, give --task segmentation",
            _ => "if they are a YOLO's boxes, give --head; if they score each position, give --task tokens",
        },
    };
    Some(format!("the task was guessed to be {task} from the outputs; {advice}. --task {task} confirms the guess"))
}
