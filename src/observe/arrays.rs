//! The two observers that keep values, SaveLast and UniformSampling, and their `.npy` files.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use npyz::WriterBuilder;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fault::permutation::Permutation;
use crate::fault::site::Site;
use crate::results::files;

const SAMPLE_SIZE: u64 = 10_000;
const FOLDERS: [&str; 2] = ["last", "sample"];
const ENDINGS: [&str; 2] = [".golden.npy", ".faulty.npy"];
/// The longest file name without its ending, which leaves room for the ending in the 255 bytes that file systems allow.
const LONGEST_STEM: usize = 160;

/// Chooses which values of one tensor are kept. A *version* is the tensor in one faulty copy of the model on one input.
/// Versions are numbered by copy and then by input.
pub struct Sampler {
    elements: u64,
    /// The number of versions of the tensor in one faulty copy, and in all copies.
    reads: u64,
    versions: u64,
    /// Where the sampled values lie in all versions laid end to end, in rising order.
    positions: Vec<u64>,
}

/// The values that are kept of one tensor over consecutive faulty copies. Each value is a pair, golden and faulty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptValues {
    /// The position in the whole sample at which this `sample` starts.
    start: usize,
    sample: Vec<[f32; 2]>,
    /// The whole tensor in its very last version. It is empty unless these copies include that version.
    last: Vec<[f32; 2]>,
}

impl Sampler {
    pub fn new(site: &Site, reads: u64, copies: u64, seed: u64) -> Result<Self> {
        let (elements, versions) = (site.elements(), reads.saturating_mul(copies));
        let total = elements.checked_mul(versions).ok_or_else(|| {
            Error::Usage(format!("{} would be seen with more than 2^64 values; choose fewer faults", site.name))
        })?;
        let order = Permutation::new(total, seed, &format!("sample of {}", site.name));
        let mut positions: Vec<u64> = (0..total.min(SAMPLE_SIZE)).map(|draw| order.get(draw)).collect();
        positions.sort_unstable();
        Ok(Self { elements, reads, versions, positions })
    }

    pub fn room_for(&self, copies: Range<u64>) -> KeptValues {
        let slots = self.slots(copies.start * self.reads..copies.end * self.reads);
        KeptValues { start: slots.start, sample: vec![[0.0; 2]; slots.len()], last: Vec::new() }
    }

    /// Keeps the sampled values of the version for `copy` and `input`. `pair` gives an element's golden and faulty
    /// value. Versions may come in any order.
    pub fn see(&self, kept: &mut KeptValues, copy: u64, input: usize, pair: impl Fn(usize) -> [f32; 2]) {
        let version = copy * self.reads + input as u64;
        for slot in self.slots(version..version + 1) {
            kept.sample[slot - kept.start] = pair((self.positions[slot] % self.elements) as usize);
        }
        if version + 1 == self.versions {
            kept.last = (0..self.elements as usize).map(pair).collect();
        }
    }

    /// The part of the sample that comes from `versions`.
    fn slots(&self, versions: Range<u64>) -> Range<usize> {
        let first_of = |version: u64| self.positions.partition_point(|&position| position < version * self.elements);
        first_of(versions.start)..first_of(versions.end)
    }
}

impl KeptValues {
    /// Appends the values that were kept of the next copies.
    pub fn append(&mut self, next: Self) {
        self.sample.extend(next.sample);
        self.last = next.last;
    }

    pub fn write(&self, out: &Path, stem: &str, shape: &[usize]) -> Result<()> {
        let arrays = [(&self.last, shape), (&self.sample, &[self.sample.len()][..])];
        for (folder, (pairs, shape)) in FOLDERS.map(|name| out.join(name)).iter().zip(arrays) {
            std::fs::create_dir_all(folder).map_err(|cause| Error::file(folder, cause))?;
            for (run, ending) in ENDINGS.iter().enumerate() {
                let (path, values) = (folder.join(format!("{stem}{ending}")), pairs.iter().map(|pair| pair[run]));
                files::write(&path, &npy(shape, values).map_err(|cause| Error::file(&path, cause))?)?;
            }
        }
        Ok(())
    }
}

fn npy(shape: &[usize], values: impl Iterator<Item = f32>) -> std::io::Result<Vec<u8>> {
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let mut bytes = Vec::new();
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    writer.extend(values)?;
    writer.finish()?;
    Ok(bytes)
}

/// Removes an earlier observation's arrays from `out`, since they could be mistaken for this observation's.
pub fn remove(out: &Path) -> Result<()> {
    let entries = FOLDERS.iter().filter_map(|name| out.join(name).read_dir().ok()).flatten().flatten();
    for path in entries.map(|entry| entry.path()) {
        if ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending)) {
            std::fs::remove_file(&path).map_err(|cause| Error::file(&path, cause))?;
        }
    }
    Ok(())
}

/// A file name for each of `names`: safe on any file system, and distinct even where case is ignored.
pub fn stems<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let stem = |name: &str| {
        let safe = |letter: char| if letter.is_ascii_alphanumeric() || ".-".contains(letter) { letter } else { '_' };
        let base: String = name.trim_start_matches(['/', '.', '-']).chars().take(LONGEST_STEM).map(safe).collect();
        let (mut stem, mut number) = (base.clone(), 1);
        while stem.is_empty() || !taken.insert(stem.to_lowercase()) {
            number += 1;
            stem = format!("{base}~{number}");
        }
        stem
    };
    names.map(stem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::Place;
    use crate::model::network::ValueId;

    /// The values kept of 100 versions of 1,000 elements, in which each value is its own position.
    fn kept(versions: impl Iterator<Item = u64>) -> KeptValues {
        let site = Site::new("x", Place::Value(ValueId(0)), None, &[1000], 32);
        let sampler = Sampler::new(&site, 1, 100, 0).unwrap();
        let mut kept = sampler.room_for(0..100);
        for version in versions {
            sampler.see(&mut kept, version, 0, |element| {
                [1.0, -1.0].map(|sign| sign * (version as usize * 1000 + element) as f32)
            });
        }
        kept
    }

    #[test]
    fn the_order_of_sightings_changes_nothing() {
        let (forwards, shuffled) = (kept(0..100), kept((0..100).map(|step| (step * 37 + 99) % 100)));
        assert_eq!((&forwards.sample, &forwards.last), (&shuffled.sample, &shuffled.last));
        assert_eq!((forwards.last[0][0], forwards.last[999][1]), (99_000.0, -99_999.0));
    }

    #[test]
    fn the_sample_is_uniform_over_versions_and_elements() {
        let sample: Vec<f32> = kept(0..100).sample.iter().map(|[golden, _]| *golden).collect();
        assert!(sample.len() == 10_000 && sample.is_sorted_by(|a, b| a < b));
        for bin in [|position| position / 1000, |position| position % 100] as [fn(usize) -> usize; 2] {
            let mut counts = [0.0_f64; 100];
            sample.iter().for_each(|&position| counts[bin(position as usize)] += 1.0);
            // The variance of a count is 90 without replacement. The bounds are chi-squared's at 0.001 and 0.999.
            let chi_squared: f64 = counts.iter().map(|count| (count - 100.0).powi(2) / 90.0).sum();
            assert!((61.0..149.0).contains(&chi_squared), "{chi_squared}");
        }
    }

    #[test]
    fn names_become_distinct_files_inside_the_folder() {
        let names = ["conv1.weight", "/a/Conv_output_0", "../a:conv_output_0", "/"];
        assert_eq!(stems(names.into_iter()), ["conv1.weight", "a_Conv_output_0", "a_conv_output_0~2", "~2"]);
    }
}
