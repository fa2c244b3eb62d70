//! Each task's rule in words.

use crate::model::Task;
use crate::settings::{Boxes, SubjectSettings, Tolerance};

/// The definitions of a detector's two extra counts.
pub const OBJECTS: [(&str, &str); 2] = [
    ("Missed objects", "Trials with fewer detections of some class than golden has."),
    ("Ghost objects", "Trials with more detections of some class than golden has."),
];

/// A task's rule in words: what equals golden in a Masked trial, and what makes a trial Unsafe.
pub fn of_task(task: Task, subject: &SubjectSettings) -> (&'static str, String) {
    if let Some(rule) = &subject.own_rule {
        return (
            "All outputs",
            format!("The Python function {rule} says so, given the golden and the faulty outputs."),
        );
    }
    let within = subject.safe_within;
    let classifier = format!(
        "score is not finite, or the top class changes, or the probability of the golden top class moves by more than \
         {within} of its golden value."
    );
    match task {
        Task::Classification => ("All scores", format!("A {classifier}")),
        Task::Tokens => (
            "The scores of all positions that count",
            format!("At any position that no attention mask leaves out, a {classifier}"),
        ),
        Task::Generation => (
            "The scores of all steps",
            format!(
                "With golden's tokens fed in, a score is not finite, or the top token changes at any of up to {} steps, \
                 so that greedy decoding writes another text. A changed text need not be a wrong answer.",
                subject.new_tokens
            ),
        ),
        Task::MultiLabel => (
            "All scores",
            format!(
                "For any label, the score is not finite, or the decision changes, or the probability of the golden \
                 decision moves by more than {within} of its golden value."
            ),
        ),
        Task::Embedding => (
            "All outputs",
            format!(
                "An output is not finite, or the vector's length is 0 or overflows, or the vector, scaled to length 1, \
                 moves a distance of more than {within}."
            ),
        ),
        Task::Values => {
            let relative = format!("{within} of its scale, which is at most the largest golden magnitude");
            let limit = match &subject.tolerance {
                None => relative,
                Some(each @ Tolerance::Elements(_)) => format!("its tolerance ({each})"),
                Some(named) => format!("its tensor's tolerance ({named}), or else by more than {relative}"),
            };
            ("All outputs", format!("An output is not finite, or one moves by more than {limit}."))
        }
        Task::Segmentation => {
            let share = subject.changed_pixels.map_or("1%".into(), |share| share.to_string());
            ("All scores", format!("A score is not finite, or more than {share} of the pixels change class."))
        }
        Task::Detection => {
            let boxes = if subject.boxes == Some(Boxes::All) { "any" } else { "the top" };
            let rule = format!(
                "An output is not finite, or the number or labels of the detections change, or {boxes} detection's \
                 confidence, centre or size moves by more than {within}."
            );
            ("The detections", rule)
        }
    }
}
