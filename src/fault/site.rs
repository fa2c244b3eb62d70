//! The tensors that faults can hit, and how `--target`, `--tensors` and `--bits` choose among them.

use std::collections::HashMap;

use globset::Glob;

use super::Place;
use super::ber::{Exposure, Redraw};
use super::list::Addressable;
use super::target::{Bits, Target, Targets, missing_array};
use crate::error::{Error, Result};
use crate::model::buffers::Liveness;
use crate::number::{Format, Meaning};

/// How many names a message lists.
const LISTED: usize = 8;

/// A tensor that faults can hit, stored or computed, with its name and its *open* bits: the bit positions that are
/// selected for faults.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub name: String,
    /// The name of the tensor's layer as the model's author knows it, or else the tensor's own name.
    pub layer: String,
    pub place: Place,
    /// The `--target` that selects the tensor. `None` is an activation that only its name can select.
    pub target: Option<Target>,
    pub shape: Vec<usize>,
    /// The number of bits in a stored word.
    pub width: u8,
    pub bits: Bits,
    pub meaning: Meaning,
    /// Whether the model's file stores the tensor quantised.
    pub quantised: bool,
    /// For a tensor of check bits, the data tensor that they protect.
    pub guards: Option<Place>,
    /// The tensor's time in memory, if `--target buffer` selects it, as it may besides `target`.
    pub buffer: Option<Liveness>,
}

impl Site {
    /// A site with all its bit positions selected for faults.
    pub fn new(name: &str, place: Place, target: Option<Target>, shape: &[usize], width: u8) -> Self {
        let (name, layer, shape) = (name.to_owned(), name.to_owned(), shape.to_vec());
        let (bits, meaning) = (Bits::lowest(width), Meaning::Unknown);
        Self { name, layer, place, target, shape, width, bits, meaning, quantised: false, guards: None, buffer: None }
    }

    /// Each `--target` that selects the tensor.
    pub fn targets(&self) -> impl Iterator<Item = Target> + use<> {
        self.target.into_iter().chain(self.buffer.map(|_| Target::Buffer))
    }

    /// Whether the tensor's name or its layer's name `matches`.
    pub fn is_called(&self, matches: impl Fn(&str) -> bool) -> bool {
        matches(&self.name) || matches(&self.layer)
    }

    pub fn addressable(&self) -> Addressable {
        Addressable {
            name: self.name.clone(),
            shape: self.shape.clone(),
            bits: self.width,
            meaning: self.meaning.clone(),
        }
    }

    /// The tensor's selected bits, for random flips at a bit error rate. Unless `redraw` is given, a network's
    /// parameters keep the same flips for a whole pass over the inputs, and other tensors get new flips at each read.
    pub fn exposure(&self, redraw: Option<Redraw>) -> Exposure {
        let is_parameter = self.target.is_some_and(|target| target.is_stored() && !target.is_for_forests());
        let redraw = redraw.unwrap_or(if is_parameter { Redraw::Repeat } else { Redraw::Read });
        Exposure { place: self.place, elements: self.elements() as u32, bits: self.bits.0, redraw }
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().map(|&size| size as u64).product()
    }

    /// The number of bits that faults can hit, over all elements.
    pub fn open_bits(&self) -> u64 {
        self.elements() * u64::from(self.bits.count())
    }
}

/// The share of the stored bits of `all` tensors that faults can hit in the `chosen` ones.
pub fn share_of_stored_bits<'a>(chosen: impl IntoIterator<Item = &'a Site>, all: &[Site]) -> f64 {
    let stored = |site: &Site| if matches!(site.place, Place::Stored(_)) { site.open_bits() } else { 0 };
    chosen.into_iter().map(stored).sum::<u64>() as f64 / stored_bits(all).max(1) as f64
}

/// The number of bits that a model with `all` these tensors stores. It includes the lower halves of doubles, which no
/// fault hits.
pub fn stored_bits(all: &[Site]) -> u64 {
    let holds_doubles = |site: &Site| matches!(&site.meaning, Meaning::Known(codec) if codec.format == Format::F64High);
    let stored = all.iter().filter(|site| matches!(site.place, Place::Stored(_)));
    stored.map(|site| site.open_bits() * if holds_doubles(site) { 2 } else { 1 }).sum()
}

/// The target of a model with these `sites` when none is given.
pub fn default_target(sites: &[Site]) -> Targets {
    if sites.iter().any(|site| site.target == Some(Target::FeatureValue)) {
        Target::Threshold.into()
    } else if sites.iter().any(|site| site.target == Some(Target::Array)) {
        Target::Array.into()
    } else if sites.iter().any(|site| site.quantised && site.target == Some(Target::Weight)) {
        // A quantised model's default target includes its biases, since they are four times as wide as its weights and
        // a faulty bias does far more harm.
        Targets::weight_and_bias()
    } else {
        Target::Weight.into()
    }
}

/// The tensors that belong to `targets` and, if there are `patterns`, match one of them by their own or their
/// layer's name, in the order of `all`.
///
/// A pattern that matches nothing in the targets may select a tensor outside them: any activation under `--target
/// activation`, and any tensor at all if no target is given.
pub fn select(all: &[Site], targets: Option<&Targets>, patterns: &[String]) -> Result<Vec<Site>> {
    let default = default_target(all);
    let chosen = targets.unwrap_or(&default);
    let for_forests = default.contains(Target::Threshold);
    let aimed_at = |site: &Site| site.targets().any(|target| chosen.contains(target));
    let may_be_named = |site: &Site| targets.is_none() || site.target.is_none() && chosen.contains(Target::Activation);
    if chosen.contains(Target::Buffer) && !for_forests && all.iter().all(|site| site.buffer.is_none()) {
        let cause = match all.iter().any(|site| site.target == Some(Target::KvCache)) {
            true => {
                "how long a language model's values stay in memory depends on how it is served, so it has no buffers; \
                 use activation or kv-cache, without --ser"
            }
            false => {
                "faults cannot hit the integers inside this model's LSTM or SVDF, so its buffers would be incomplete; \
                 use activation, without --ser"
            }
        };
        return Err(Error::Usage(format!("--target {chosen}: {cause}")));
    }
    if chosen.iter().any(|target| target.is_for_forests() != for_forests)
        || patterns.is_empty() && !all.iter().any(aimed_at)
        || chosen.contains(Target::Array) && !default.contains(Target::Array)
    {
        let present =
            Target::ALL.into_iter().filter(|&target| all.iter().flat_map(Site::targets).any(|it| it == target));
        let present = present.map(Target::name).collect::<Vec<_>>().join(", ");
        let hint = if for_forests { "" } else { missing_array(&chosen.to_string()) };
        return Err(Error::Usage(format!("--target {chosen}: this model has no such tensors; it has {present}{hint}")));
    }
    let mut selected: Vec<bool> = all.iter().map(|site| patterns.is_empty() && aimed_at(site)).collect();
    for pattern in &rejoined("--tensors", patterns, all)? {
        let matches = matcher(pattern);
        // A pattern selects the first of these sets of tensors that is not empty. So a tensor's whole name wins over a
        // layer of that name, and a layer's stored tensors win over its outputs.
        let choices: [&dyn Fn(&Site) -> bool; 6] = [
            &|site| aimed_at(site) && site.name == *pattern,
            &|site| may_be_named(site) && site.name == *pattern,
            &|site| aimed_at(site) && site.is_called(&matches),
            &|site| may_be_named(site) && matches(&site.name),
            &|site| may_be_named(site) && matches(&site.layer) && matches!(site.place, Place::Stored(_)),
            &|site| may_be_named(site) && matches(&site.layer),
        ];
        let among = |chooses: &dyn Fn(&Site) -> bool| Vec::from_iter((0..all.len()).filter(|&at| chooses(&all[at])));
        let found = choices.into_iter().map(among).find(|found| !found.is_empty()).unwrap_or_default();
        if found.is_empty() {
            let names: Vec<&str> = all.iter().filter(|site| aimed_at(site)).map(|site| site.name.as_str()).collect();
            let more = if names.len() > LISTED { ", ..." } else { "" };
            return Err(Error::Usage(format!(
                "--tensors {pattern}: nothing of --target {chosen} has such a name; there are {}{more} \
                 (`bitstorm inspect` lists every tensor and its layer)",
                names[..names.len().min(LISTED)].join(", ")
            )));
        }
        found.into_iter().for_each(|at| selected[at] = true);
    }
    Ok(all.iter().zip(selected).filter(|(_, selected)| *selected).map(|(site, _)| site.clone()).collect())
}

/// The tensors among `all` that do not hold check bits.
pub fn without_checks(all: &[Site]) -> Vec<Site> {
    all.iter().filter(|site| site.guards.is_none()).cloned().collect()
}

/// Each of the `chosen` tensors, followed by its tensors of check bits among `all`.
pub fn with_checks(chosen: Vec<Site>, all: &[Site]) -> Vec<Site> {
    let mut checks: HashMap<Option<Place>, Vec<&Site>> = HashMap::new();
    all.iter().for_each(|site| checks.entry(site.guards).or_default().push(site));
    let of = |place: Place| checks.get(&Some(place)).into_iter().flatten().map(|&check| check.clone());
    chosen.into_iter().flat_map(|site| [site.clone()].into_iter().chain(of(site.place))).collect()
}

/// The patterns that were given for `flag`. Its value was split into `pieces` at every comma, so this rejoins the
/// pieces of any name in `sites` that holds a comma.
pub fn rejoined(flag: &str, mut pieces: &[String], sites: &[Site]) -> Result<Vec<String>> {
    let with_commas = Vec::from_iter(sites.iter().map(|site| site.name.as_str()).filter(|name| name.contains(',')));
    let matches_any = |pattern: &str| {
        let matches = matcher(pattern);
        sites.iter().any(|site| site.is_called(&matches))
    };
    let mut patterns = Vec::new();
    while let [first, ..] = pieces {
        let is_next =
            |name: &&&str| name.split(',').eq(pieces.iter().take(name.split(',').count()).map(String::as_str));
        let count = match with_commas.iter().filter(is_next).max_by_key(|name| name.len()) {
            Some(name) if name.split(',').all(matches_any) => {
                return Err(Error::Usage(format!(
                    "{flag} {name}: this is the name of one tensor, and also a list of others; write ? for each comma \
                     to choose the one, or change the order of the list"
                )));
            }
            Some(name) => name.split(',').count(),
            None if with_commas.is_empty() || matches_any(first) => 1,
            None => {
                let most = with_commas.iter().map(|name| name.split(',').count()).max().unwrap_or(1);
                (2..=most.min(pieces.len())).find(|&count| matches_any(&pieces[..count].join(","))).unwrap_or(1)
            }
        };
        patterns.push(pieces[..count].join(","));
        pieces = &pieces[count..];
    }
    Ok(patterns)
}

/// A test of whether a name equals `pattern`, or matches it as a glob.
pub fn matcher(pattern: &str) -> impl Fn(&str) -> bool {
    let glob = Glob::new(pattern.trim()).ok().map(|glob| glob.compile_matcher());
    move |name| name == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(name))
}

/// Restricts faults to `bits`, and drops the tensors that have none of them. A bit that no tensor has is refused.
pub fn narrow(mut sites: Vec<Site>, bits: Option<Bits>) -> Result<Vec<Site>> {
    let Some(bits) = bits else { return Ok(sites) };
    let valid = Bits::lowest(sites.iter().map(|site| site.width).max().unwrap_or(32));
    if bits.0 & !valid.0 != 0 {
        return Err(Error::Usage(format!("--bits {bits}: the words of these tensors have bits {valid}")));
    }
    sites.iter_mut().for_each(|site| site.bits.0 &= bits.0);
    sites.retain(|site| site.bits.0 != 0);
    Ok(sites)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tensor::TensorId;

    fn sites() -> Vec<Site> {
        let site = |name, target, width| Site::new(name, Place::Stored(TensorId(0)), target, &[2, 3], width);
        vec![
            site("a.weight", Some(Target::Weight), 8),
            site("a.bias", Some(Target::Bias), 32),
            site("/a/Conv[0]", Some(Target::Activation), 32),
            site("/a/Relu", None, 32),
            site("b.weight", Some(Target::Weight), 8),
        ]
    }

    fn names(target: Option<&str>, patterns: &[&str]) -> Result<Vec<String>> {
        let patterns: Vec<String> = patterns.iter().map(|&pattern| pattern.into()).collect();
        let chosen = select(&sites(), target.map(|target| target.parse().unwrap()).as_ref(), &patterns)?;
        Ok(chosen.into_iter().map(|site| site.name).collect())
    }

    #[test]
    fn patterns_narrow_the_target() {
        assert_eq!(names(None, &[]).unwrap(), ["a.weight", "b.weight"]);
        assert_eq!(names(None, &["a.*"]).unwrap(), ["a.weight"]);
        assert_eq!(names(Some("parameters"), &["a.*"]).unwrap(), ["a.weight", "a.bias"]);
        assert_eq!(names(Some("activation"), &["*"]).unwrap(), ["/a/Conv[0]"]);
        assert!(names(Some("bias"), &["a.weight"]).is_err());
        assert!(names(None, &["a.weight", "c.weight"]).is_err(), "every pattern must match");
    }

    #[test]
    fn a_name_reaches_what_no_target_does() {
        assert_eq!(names(Some("activation"), &["*Relu", "/a/Conv[0]"]).unwrap(), ["/a/Conv[0]", "/a/Relu"]);
        assert_eq!(names(None, &["a.bias"]).unwrap(), ["a.bias"]);
    }

    #[test]
    fn a_pattern_matches_a_tensor_or_its_layer() {
        let site = |(name, layer, target): (&str, &str, Target)| {
            let place = if target.is_stored() { Place::Stored(TensorId(0)) } else { Place::Value(Default::default()) };
            Site { layer: layer.into(), ..Site::new(name, place, Some(target), &[1], 8) }
        };
        let all = [
            ("val_1", "a.fc", Target::Weight),
            ("a.fc.bias", "a.fc", Target::Bias),
            ("a.conv.weight", "a.conv", Target::Weight),
            ("a.norm.weight", "a.norm", Target::Norm),
            ("norm_output", "a.norm", Target::Activation),
            ("val_2", "head", Target::Weight),
            ("head", "head", Target::Activation),
        ];
        let chosen = |pattern: &str| {
            Vec::from_iter(select(&all.map(site), None, &[pattern.into()]).unwrap().into_iter().map(|site| site.name))
        };
        assert_eq!(chosen("a.*"), ["val_1", "a.conv.weight"]);
        assert_eq!([chosen("a.fc"), chosen("a.norm"), chosen("head")], [["val_1"], ["a.norm.weight"], ["head"]]);
    }

    #[test]
    fn a_comma_within_a_name_does_not_end_it() {
        let site = |name| Site::new(name, Place::Stored(TensorId(0)), Some(Target::Weight), &[1], 8);
        let all = ["a", "b", "a,b", "w(1, 2):0", "x,y,z.bias"].map(site);
        let chosen = |text: &str| {
            let chosen = select(&all, None, &Vec::from_iter(text.split(',').map(String::from)))?;
            Ok::<_, Error>(Vec::from_iter(chosen.into_iter().map(|site| site.name)))
        };
        assert_eq!(chosen("b,w(1, 2):0,a").unwrap(), ["a", "b", "w(1, 2):0"]);
        assert_eq!(chosen("x,y*,a?b").unwrap(), ["a,b", "x,y,z.bias"]);
        assert!(chosen("a,b").unwrap_err().to_string().contains("write ? for each comma"));
        assert!(chosen("x,q").is_err());
    }

    #[test]
    fn what_the_model_lacks_is_refused_with_what_it_has() {
        for target in ["norm", "weight+leaf"] {
            assert!(names(Some(target), &[]).unwrap_err().to_string().ends_with("it has weight, bias, activation"));
        }
        let narrowed = |count, bits: &str| narrow(sites()[..count].to_vec(), bits.parse().ok());
        assert!(narrowed(1, "7-8").unwrap_err().to_string().ends_with("bits 0-7"));
        assert_eq!(narrowed(2, "6-9").unwrap().iter().map(Site::open_bits).collect::<Vec<_>>(), [12, 24]);
        assert_eq!(narrowed(2, "30").unwrap().len(), 1);
    }
}
