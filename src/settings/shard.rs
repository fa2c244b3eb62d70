//! Shards: equal parts of one campaign, for several devices or a cluster's job array.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Shard number `index` of `count`, counting from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// This shard's units of each group, where group `g` has `units[g]` of them.
    ///
    /// Each shard gets an equal slice of every group, so shards cost the same however much the groups differ. A group's
    /// remainder is dealt out to the shards in turn, continuing from where the last group's ended. Stored journals
    /// depend on this.
    pub fn slices(self, units: &[u64]) -> Vec<Range<u64>> {
        let count = u64::from(self.count);
        let mut next_extra = 0;
        let slice = |&units: &u64| {
            let (each, extras) = (units / count, units % count);
            let turn = (u64::from(self.index) + count - next_extra) % count;
            next_extra = (next_extra + extras) % count;
            let start = turn * each + turn.min(extras);
            start..start + each + u64::from(turn < extras)
        };
        units.iter().map(slice).collect()
    }

    /// The shard of this task of a Slurm job array, from the variables that `variable` looks up.
    fn of_array_task(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let number = |name: &str| variable(&format!("SLURM_ARRAY_TASK_{name}"))?.trim().parse::<u32>().ok();
        let (Some(id), Some(count)) = (number("ID"), number("COUNT")) else {
            return Err(Error::Usage(
                "--shard auto needs SLURM_ARRAY_TASK_ID and SLURM_ARRAY_TASK_COUNT, which `sbatch --array` sets; \
                 elsewhere, give --shard K/N"
                    .into(),
            ));
        };
        let (first, step) = (number("MIN").unwrap_or(0), number("STEP").unwrap_or(1).max(1));
        let position = |id: u32| id.checked_sub(first).filter(|offset| offset % step == 0).map(|offset| offset / step);
        let even = number("MAX").is_none_or(|last| position(last) == count.checked_sub(1));
        match position(id) {
            Some(index) if even && index < count => Ok(Self { index, count }),
            _ => Err(Error::Usage(format!(
                "--shard auto: task {id} is not one of {count} evenly numbered tasks; use --array=0-N, or --shard K/N"
            ))),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

/// The value of `--shard`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ShardChoice {
    Auto,
    Given(Shard),
}

impl ShardChoice {
    pub fn resolve(self) -> Result<Shard> {
        match self {
            Self::Auto => Shard::of_array_task(|name| std::env::var(name).ok()),
            Self::Given(shard) => Ok(shard),
        }
    }
}

impl FromStr for ShardChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let numbers = text.split_once('/').and_then(|(k, n)| Some((k.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((index, count)) if index < count => Ok(Self::Given(Shard { index, count })),
            _ => Err("expected auto, or K/N with K from 0 to N - 1, such as 0/4"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_cover_every_unit_once_and_evenly() {
        let units = [5, 0, 9604, 1, 5, 5, 13];
        for count in [1, 2, 3, 7, 20] {
            let shards: Vec<_> = (0..count).map(|index| Shard { index, count }.slices(&units)).collect();
            for (group, &size) in units.iter().enumerate() {
                let mut covered: Vec<u64> = shards.iter().flat_map(|slices| slices[group].clone()).collect();
                covered.sort_unstable();
                assert!(covered.into_iter().eq(0..size));
            }
            let sizes: Vec<usize> = shards.iter().map(|slices| slices.iter().cloned().flatten().count()).collect();
            assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1);
        }
    }

    #[test]
    fn slices_never_change() {
        assert_eq!(Shard { index: 1, count: 3 }.slices(&[10, 5, 2]), [4..7, 0..2, 1..2]);
    }

    #[test]
    fn array_tasks_count_from_the_first_in_steps() {
        let task = |values: [u32; 5]| {
            Shard::of_array_task(|name| {
                let at = ["ID", "COUNT", "MIN", "MAX", "STEP"].iter().position(|end| name.ends_with(end))?;
                Some(values[at].to_string())
            })
        };
        assert_eq!(task([0, 4, 0, 3, 1]).unwrap(), Shard { index: 0, count: 4 });
        assert_eq!(task([4, 4, 1, 4, 1]).unwrap(), Shard { index: 3, count: 4 });
        assert_eq!(task([20, 3, 10, 30, 10]).unwrap(), Shard { index: 1, count: 3 });
        assert!(task([1, 3, 0, 7, 1]).is_err(), "--array=0,1,7 has a gap");
        assert!(Shard::of_array_task(|_| None).is_err());
    }
}
