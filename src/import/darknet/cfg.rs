//! The sections and keys of a Darknet cfg.

use std::str::FromStr;

use crate::error::Built;
use crate::text::excerpt;

/// The keys that only steer training, augmentation or Darknet's own post-processing.
const IGNORED: &str = "adam angle aspect assisted_excitation b1 b2 batch beta_nms blur burn_in burnin_update center \
    clip cls_normalizer counters_per_class cutmix decay delta_normalizer dont_update dynamic_minibatch ema_alpha eps \
    exposure flip focal_loss gamma gaussian_noise hue ignore_thresh iou_loss iou_normalizer iou_thresh \
    iou_thresh_kind jitter label_smooth_eps learning_rate letter_box loss_scale max max_batches max_chart_loss \
    max_crop max_delta max_ratio min_crop min_ratio mixup momentum mosaic mosaic_bound nms_kind obj_normalizer \
    objectness_smooth onlyforward policy power random resize resize_step saturation scales sgdr_cycle sgdr_mult \
    smooth step steps stopbackward subdivisions train_only_bn truth_thresh use_cuda_graph workspace_size_limit_mb";

/// The keys that AlexeyAB's fork reads and the original does not, besides the `[route]` keys and the activations that
/// `needs_the_fork` checks.
const FORK_KEYS: &str = "antialiasing assisted_excitation beta_nms blur burnin_update cls_normalizer counters_per_class \
    cutmix delta_normalizer dilation dont_update dynamic_minibatch ema_alpha focal_loss gaussian_noise group_id iou_loss \
    iou_normalizer iou_thresh iou_thresh_kind label_smooth_eps letter_box loss_scale max_chart_loss max_delta \
    maxpool_depth mixup mosaic mosaic_bound new_coords nms_kind obj_normalizer objectness_smooth resize resize_step \
    scale_x_y sgdr_cycle sgdr_mult stride_x stride_y train_only_bn use_cuda_graph workspace_size_limit_mb";
const FORK_ACTIVATIONS: [&str; 3] = ["mish", "swish", "relu6"];

/// Keys that change inference unless they have these values.
const DEFAULTS: [(&str, f32); 11] = [
    ("antialiasing", 0.0),
    ("binary", 0.0),
    ("dilation", 1.0),
    ("dontload", 0.0),
    ("dontloadscales", 0.0),
    ("flipped", 0.0),
    ("groups", 1.0),
    ("maxpool_depth", 0.0),
    ("new_coords", 0.0),
    ("temperature", 1.0),
    ("xnor", 0.0),
];

pub struct CfgSection {
    /// The section's name in the brackets, in lower case.
    pub kind: String,
    pub line: usize,
    /// The keys that nothing has read yet, with their values.
    unread: Vec<(String, String)>,
}

/// The lines that are not blank, with their numbers, and without comments or the spaces around them.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bare = text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().trim());
    (1..).zip(bare).filter(|(_, line)| !line.is_empty())
}

/// The kind of section that `line` opens, if it opens one.
pub fn heading(line: &str) -> Option<String> {
    Some(line.strip_prefix('[')?.strip_suffix(']')?.trim().to_lowercase())
}

pub fn parse(text: &str) -> Built<Vec<CfgSection>> {
    let mut sections: Vec<CfgSection> = Vec::new();
    for (number, line) in lines(text) {
        if let Some(kind) = heading(line) {
            sections.push(CfgSection { kind, line: number, unread: Vec::new() });
            continue;
        }
        let (Some((key, value)), Some(section)) = (line.split_once('='), sections.last_mut()) else {
            return Err(format!("line {number}: {} is neither a [section] nor a key=value in one", excerpt(line)));
        };
        section.unread.push((key.trim().to_lowercase(), value.trim().trim_matches('"').to_lowercase()));
    }
    Ok(sections)
}

impl CfgSection {
    /// Whether the section has anything that only AlexeyAB's fork reads. Call this before the section's keys are read.
    pub fn needs_the_fork(&self) -> bool {
        self.unread.iter().any(|(key, value)| {
            FORK_KEYS.split_whitespace().any(|own| own == key)
                || key == "groups" && self.kind == "route"
                || key == "activation" && FORK_ACTIVATIONS.contains(&value.as_str())
        })
    }

    pub fn text(&mut self, key: &str) -> Built<Option<String>> {
        let mut values: Vec<String> = self.unread.extract_if(.., |(name, _)| name == key).map(|pair| pair.1).collect();
        values.dedup();
        if values.len() > 1 {
            return Err(format!("{key} is given twice, with different values"));
        }
        Ok(values.pop())
    }

    /// The numbers of a comma-separated list.
    pub fn list<T: FromStr>(&mut self, key: &str) -> Built<Option<Vec<T>>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let numbers: Option<_> = text.trim_end_matches(',').split(',').map(|item| item.trim().parse().ok()).collect();
        numbers.map(Some).ok_or_else(|| format!("{key} cannot be {}", excerpt(&text)))
    }

    pub fn number<T: FromStr>(&mut self, key: &str, default: T) -> Built<T> {
        let Some(text) = self.text(key)? else { return Ok(default) };
        text.parse().map_err(|_| format!("{key} cannot be {}", excerpt(&text)))
    }

    /// The value of `key` as a whole number, small enough that the product of two does not overflow.
    pub fn count(&mut self, key: &str, default: usize) -> Built<usize> {
        Ok(self.number(key, default as u32)? as usize)
    }

    /// The value of `key`, which must be given and be a whole number above zero.
    pub fn required(&mut self, key: &str) -> Built<usize> {
        Some(self.count(key, 0)?).filter(|&count| count > 0).ok_or_else(|| format!("{key} is missing or zero"))
    }

    /// Refuses the keys that nothing has read, if they may change inference.
    pub fn finish(&self) -> Built<()> {
        let harmless = |key: &str, value: &str| {
            IGNORED.split(' ').any(|ignored| ignored == key)
                || DEFAULTS.iter().any(|&(name, default)| name == key && value.parse() == Ok(default))
        };
        let left = self.unread.iter().filter(|(key, value)| !harmless(key, value));
        let left: Vec<String> = left.map(|(key, value)| excerpt(&format!("{key}={value}"))).collect();
        if left.is_empty() { Ok(()) } else { Err(format!("not supported: {}", left.join(", "))) }
    }
}
