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
#[derive(Clone, Copy)]
struct Candidate<'a> {
    head: &'a Head,
    anchor: &'a Anchor,
    /// The head's tensor, and where it starts in the joined outputs.
    output: &'a [f32],
    start: usize,
    found: Detection,
}

/// What must hold of the candidates.
enum Condition<'a> {
    /// The confidence stays within these bounds.
    Confidence(Candidate<'a>, [f32; 2]),
    /// The place or the size along one axis stays within the rule.
    Geometry(Candidate<'a>, usize),
    /// The first candidate stays less confident than the second.
    Behind(Candidate<'a>, Candidate<'a>),
}

/// A probe for each condition: no detection may vanish, no box may become one, and the boxes that the rule holds must
/// keep their place and confidence.
pub fn probes(network: &Network, rule: &Rule, golden: &[f32]) -> Vec<Probe> {
    let probe = |condition| match condition {
        Condition::Confidence(own, bounds) => Probe::new(own.confidence(1.0), bounds.map(|bound| own.room_to(bound))),
        Condition::Geometry(own, field) => Probe::new(own.geometry(field), [-rule.safe_within, rule.safe_within]),
        Condition::Behind(own, ahead) => {
            let weights = [own.confidence(1.0), ahead.confidence(-1.0)].concat();
            Probe::new(weights, [f32::NEG_INFINITY, own.room_to(ahead.found.confidence)])
        }
    };
    conditions(network, rule, golden, true).into_iter().map(probe).collect()
}

/// Probes of one output each: how far that output may move alone before the detection rule fails.
pub fn of_single_outputs(network: &Network, rule: &Rule, golden: &[f32]) -> Vec<Probe> {
    let probes = |condition| match condition {
        Condition::Confidence(own, bounds) => own.each_factor_within(bounds),
        Condition::Geometry(own, field) => vec![Probe::new(own.geometry(field), [-rule.safe_within, rule.safe_within])],
        Condition::Behind(own, ahead) => {
            let rising = own.each_factor_within([0.0, ahead.found.confidence]);
            let mut both = [rising, ahead.each_factor_within([own.found.confidence, 1.0])].concat();
            // Two classes of one box share its objectness, which leaves their order as it is.
            both.retain(|probe| own.field(4) != ahead.field(4) || !own.is_objectness(probe.weights[0].0));
            both
        }
    };
    conditions(network, rule, golden, false).into_iter().flat_map(probes).chain(ghosts(network, golden)).collect()
}

fn conditions<'a>(network: &'a Network, rule: &Rule, golden: &'a [f32], with_ghosts: bool) -> Vec<Condition<'a>> {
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
    for &candidate in &candidates {
        let found = candidate.found;
        let suppressor = detections.iter().find(|other| boxes::suppresses(suppression, other, &found));
        let is_detection = detections.contains(&found);
        if held.contains(&found) {
            let [low, high] = [1.0 - within, 1.0 + within].map(|factor| factor * found.confidence);
            conditions.push(Condition::Confidence(candidate, [low.max(threshold), high]));
            conditions.extend((0..4).map(|field| Condition::Geometry(candidate, field)));
        } else if is_detection {
            conditions.push(Condition::Confidence(candidate, [threshold, 1.0]));
        } else if with_ghosts && suppressor.is_none() && (0.0..FAINT).contains(&candidate.room_to(threshold)) {
            conditions.push(Condition::Confidence(candidate, [0.0, threshold]));
        }
        // A box that overtakes a held one takes its place: as the top detection, or by suppressing it.
        let ahead = if is_detection { detections.first() } else { suppressor.filter(|it| held.contains(it)) };
        let ahead = ahead.filter(|ahead| **ahead != found && (is_detection || !found.stays_within(ahead, within)));
        let ahead = ahead.and_then(|ahead| candidates.iter().find(|it| it.found == *ahead));
        conditions.extend(ahead.map(|&ahead| Condition::Behind(candidate, ahead)));
    }
    conditions
}

/// For each objectness and each class score that alone keeps a box below the threshold, how far it may rise.
fn ghosts(network: &Network, golden: &[f32]) -> Vec<Probe> {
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

    fn is_objectness(&self, output: u32) -> bool {
        self.head.has_objectness && self.field(4).0 == output
    }

    /// The fields whose shares multiply to the confidence: the objectness, if there is one, and the class's score.
    fn factors(&self) -> impl Iterator<Item = usize> {
        let first_class = 4 + usize::from(self.head.has_objectness);
        (4..first_class).chain([first_class + self.found.class as usize])
    }

    /// For each factor, how far it may move alone while the confidence stays within `bounds`. 0 and 1 are no bounds.
    fn each_factor_within(&self, [low, high]: [f32; 2]) -> Vec<Probe> {
        let probe = |field: usize| {
            let ((at, raw), share) = (self.field(field), boxes::share(self.head, self.anchor, self.output, field));
            let room = |confidence: f32| {
                let needed = share * confidence / self.found.confidence;
                (if self.head.logits { logit(needed.into()) as f32 } else { needed }) - raw
            };
            let down = if low > 0.0 { room(low) } else { f32::NEG_INFINITY };
            Probe::new(vec![(at, 1.0)], [down, if high == 1.0 { f32::INFINITY } else { room(high) }])
        };
        self.factors().map(probe).collect()
    }

    /// How far the logit of the confidence must move to reach that of `confidence`.
    fn room_to(&self, confidence: f32) -> f32 {
        (logit(confidence.into()) - logit(self.found.confidence.clamp(1e-30, 1.0 - 1e-6).into())) as f32
    }

    /// The gradient of the logit of the confidence, times `sign`.
    fn confidence(&self, sign: f32) -> Vec<(u32, f32)> {
        let weight = |field: usize| {
            let (at, raw) = self.field(field);
            let of_logarithm = if self.head.logits { 1.0 / (1.0 + raw.exp()) } else { raw.max(1e-6).recip() };
            (at, sign * of_logarithm / (1.0 - self.found.confidence).max(1e-6))
        };
        self.factors().map(weight).collect()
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
