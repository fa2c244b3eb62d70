//! The conditions under which a detector's trial stays Safe.

use super::probe::{Probe, logit};
use crate::model::head::{Anchor, Head};
use crate::model::network::Network;
use crate::outcome::boxes;
use crate::outcome::judge::argmax;
use crate::outcome::{Detection, Rule};

/// A box whose confidence is further below the threshold than this, in logits, is not watched.
const FAINT: f32 = 8.0;

/// One class of one box.
struct Candidate<'a> {
    head: &'a Head,
    anchor: &'a Anchor,
    /// The head's tensor, and where it starts in the joined outputs.
    output: &'a [f32],
    start: usize,
    found: Detection,
}

/// No detection may vanish, and the boxes that the rule holds must keep their place and confidence. `with_ghosts` adds
/// that no box may become a detection.
pub fn conditions(network: &Network, rule: &Rule, golden: &[f32], with_ghosts: bool) -> Vec<Probe> {
    let (outputs, suppression) = (network.split_outputs(golden), &network.readout.suppression);
    let (detections, threshold) = (boxes::detect(&network.heads, suppression, &outputs, None), suppression.threshold);
    let (starts, mut candidates) = (Vec::from_iter(network.output_ranges().map(|range| range.start)), Vec::new());
    for (head, anchor) in network.heads.iter().flat_map(|head| head.anchors.iter().map(move |anchor| (head, anchor))) {
        let (output, start) = (outputs[head.output], starts[head.output]);
        let confidences = Vec::from_iter(boxes::confidences(head, anchor, output));
        let best = confidences.iter().copied().fold(0.0, f32::max);
        let is_watched = |&(_, confidence): &(usize, f32)| confidence == best || confidence >= threshold;
        for (class, confidence) in confidences.iter().copied().enumerate().filter(is_watched) {
            let found = boxes::detection(head, anchor, output, class, confidence);
            candidates.push(Candidate { head, anchor, output, start, found });
        }
    }

    let held = &detections[..if rule.all_boxes { detections.len() } else { detections.len().min(1) }];
    let (within, mut conditions) = (rule.safe_within, Vec::new());
    for candidate in &candidates {
        let (found, room) = (candidate.found, candidate.room_to(threshold));
        let suppressor = detections.iter().find(|other| boxes::suppresses(suppression, other, &found));
        let is_detection = detections.contains(&found);
        if held.contains(&found) {
            let [low, high] = [1.0 - within, 1.0 + within].map(|factor| candidate.room_to(factor * found.confidence));
            conditions.push(Probe::new(candidate.confidence(1.0), [low.max(room), high]));
            conditions.extend((0..4).map(|field| Probe::new(candidate.geometry(field), [-within, within])));
        } else if is_detection {
            conditions.push(Probe::new(candidate.confidence(1.0), [room, f32::INFINITY]));
        } else if with_ghosts && suppressor.is_none() && (0.0..FAINT).contains(&room) {
            conditions.push(Probe::new(candidate.confidence(1.0), [f32::NEG_INFINITY, room]));
        }
        // A box that overtakes a held one takes its place: as the top detection, or by suppressing it.
        let ahead = if is_detection { detections.first() } else { suppressor.filter(|it| held.contains(it)) };
        let ahead = ahead.filter(|ahead| **ahead != found && (is_detection || !found.stays_within(ahead, within)));
        if let Some(ahead) = ahead.and_then(|ahead| candidates.iter().find(|it| it.found == *ahead)) {
            let weights = [candidate.confidence(1.0), ahead.confidence(-1.0)].concat();
            conditions.push(Probe::new(weights, [f32::NEG_INFINITY, candidate.room_to(ahead.found.confidence)]));
        }
    }
    conditions
}

/// For each objectness and each class score that alone keeps a box below the threshold, how far it may rise.
pub fn ghosts(network: &Network, golden: &[f32]) -> Vec<Probe> {
    let (outputs, suppression) = (network.split_outputs(golden), &network.readout.suppression);
    let (detections, threshold) = (boxes::detect(&network.heads, suppression, &outputs, None), suppression.threshold);
    let (starts, mut ghosts) = (Vec::from_iter(network.output_ranges().map(|range| range.start)), Vec::new());
    for (head, anchor) in network.heads.iter().flat_map(|head| head.anchors.iter().map(move |anchor| (head, anchor))) {
        let (output, first_class) = (outputs[head.output], 4 + usize::from(head.has_objectness));
        let confidences = Vec::from_iter(boxes::confidences(head, anchor, output));
        let best = (4..first_class).map(|field| (field, argmax(&confidences)));
        for (field, class) in best.chain((first_class..).zip(0..head.classes)) {
            let confidence = confidences[class];
            let at = anchor.at as usize + field * head.field_stride;
            let needed = boxes::share(head, anchor, output, field) * threshold / confidence;
            let raw = if head.logits { logit(needed.into()) as f32 } else { needed };
            let found = || boxes::detection(head, anchor, output, class, threshold);
            if confidence < threshold
                && needed < 1.0
                && !detections.iter().any(|it| boxes::suppresses(suppression, it, &found()))
            {
                let weights = vec![((starts[head.output] + at) as u32, 1.0)];
                ghosts.push(Probe::new(weights, [f32::NEG_INFINITY, raw - output[at]]));
            }
        }
    }
    ghosts
}

impl Candidate<'_> {
    /// The position of a field in the joined outputs, and its raw value.
    fn field(&self, field: usize) -> (u32, f32) {
        let at = self.anchor.at as usize + field * self.head.field_stride;
        ((self.start + at) as u32, self.output[at])
    }

    /// How far the logit of the confidence must move to reach that of `confidence`.
    fn room_to(&self, confidence: f32) -> f32 {
        (logit(confidence.into()) - logit(self.found.confidence.clamp(1e-30, 1.0 - 1e-6).into())) as f32
    }

    /// The gradient of the logit of the confidence, times `sign`.
    fn confidence(&self, sign: f32) -> Vec<(u32, f32)> {
        let first_class = 4 + usize::from(self.head.has_objectness);
        let weight = |field: usize| {
            let (at, raw) = self.field(field);
            let of_logarithm = if self.head.logits { 1.0 / (1.0 + raw.exp()) } else { raw.max(1e-6).recip() };
            (at, sign * of_logarithm / (1.0 - self.found.confidence).max(1e-6))
        };
        (4..first_class).chain([first_class + self.found.class as usize]).map(weight).collect()
    }

    /// The gradient of x, y, the width or the height, as a share of the box's size along that axis.
    fn geometry(&self, field: usize) -> Vec<(u32, f32)> {
        let ((at, raw), size) = (self.field(field), self.found.size[field % 2].abs().max(1e-6));
        let slope = match field {
            0 | 1 if self.head.logits => self.anchor.step[field] / (2.0 + raw.exp() + (-raw).exp()),
            0 | 1 => self.anchor.step[field],
            _ if self.head.log_sizes => size,
            _ => self.anchor.size[field - 2],
        };
        vec![(at, slope / size)]
    }
}
