//! The value of `--replay`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::bursts::Bursts;
use crate::error::{Error, Result};
use crate::fault::list::{self, Addressable, KindReader};
use crate::fault::site::Site;
use crate::fault::{Fault, Replacement, array};
use crate::text::name_in_cell;

/// The four cells of a fault list's row, separated by colons. Faults that occur together are joined by `+`.
#[derive(Clone, Debug)]
pub struct ReplayAddress(Vec<[String; 4]>);

impl ReplayAddress {
    /// The tensors among `all` that the faults name. A wrong address is reported only by [`Self::find`], once the
    /// number format has decided which words a tensor has.
    pub fn sites(&self, all: &[Site]) -> Vec<Site> {
        let tensors = Vec::from_iter(all.iter().map(Site::addressable));
        self.0.iter().filter_map(|[name, ..]| Some(all[position_of(&tensors, name)?].clone())).collect()
    }

    /// Looks up each fault's tensor among `all`, and returns it with the fault. `--burst` gives the size of the faults
    /// that name none, and `seed` the words of `random` faults.
    pub fn find(&self, all: &[Site], burst: Option<&Bursts>, seed: u64) -> Result<Vec<(Site, Fault)>> {
        let tensors: Vec<Addressable> = all.iter().map(Site::addressable).collect();
        let wrong = |cause| Error::Usage(format!("--replay {self}: {cause}"));
        if burst.is_some_and(|burst| burst.0.len() > 1) {
            return Err(wrong("a replay has one size of burst, and no mix".into()));
        }
        let given_size = burst.map(Bursts::to_string).unwrap_or_default();
        let mut kinds = KindReader::new(seed);
        let find = |[name, index, bit, kind]: &[String; 4]| {
            let position = position_of(&tensors, name).ok_or_else(|| list::no_such_tensor(&tensors, name))?;
            let (kind, size) = burst_size(kind).map_or((kind.as_str(), given_size.as_str()), |size| ("flip", size));
            let tensor = &tensors[position];
            let fault = tensor.burst(kinds.fault(tensor, [index, bit, kind])?, size)?;
            array::check_fault(&all[position], fault).map(|()| (all[position].clone(), fault))
        };
        let faults = self.0.iter().map(find).collect::<Result<Vec<_>, String>>().map_err(wrong)?;
        array::check_together(faults.iter().map(|(site, _)| site)).map_err(wrong)?;
        Ok(faults)
    }
}

fn position_of(tensors: &[Addressable], name: &str) -> Option<usize> {
    let called = |name: &str| tensors.iter().position(|tensor| tensor.name.trim() == name);
    called(name).or_else(|| called(name_in_cell(&unquoted(name))))
}

/// A cell of `faults.csv` without the quotes that a name with a comma has there.
fn unquoted(cell: &str) -> String {
    let inner = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or(cell.to_owned(), |inner| inner.replace("\"\"", "\""))
}

/// The N of a kind of fault written `burstN`.
fn burst_size(kind: &str) -> Option<&str> {
    kind.split_at_checked(5)
        .filter(|(word, size)| word.eq_ignore_ascii_case("burst") && !size.is_empty())
        .map(|it| it.1)
}

fn cells(text: &str) -> Option<[String; 4]> {
    // Commas are separators too, as in `faults.csv`. Split from the right, since a tensor's name may hold either.
    let is_separator = |letter: char| [':', ','].contains(&letter);
    let (mut end, mut fault) = text.rfind(is_separator).map(|last| (last, &text[last + 1..]))?;
    // The kinds `set:VALUE` and `word:BITS` hold a colon themselves.
    if let Some(before) = text[..end].rfind(is_separator)
        && Replacement::parse(&text[before + 1..]).is_some()
    {
        (end, fault) = (before, &text[before + 1..]);
    }
    let [bit, index, tensor] = text[..end].rsplitn(3, &text[end..=end]).collect::<Vec<_>>()[..] else { return None };
    Some([tensor, index, bit, fault].map(|cell| cell.trim().to_owned()))
}

impl FromStr for ReplayAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut faults, mut start) = (Vec::new(), 0);
        // A tensor's name may hold a plus too, so a plus joins faults only where it follows a whole address.
        for (plus, _) in text.match_indices('+') {
            let is_whole = |[.., kind]: &[String; 4]| KindReader::knows(kind) || burst_size(kind).is_some();
            if let Some(fault) = cells(&text[start..plus]).filter(is_whole) {
                faults.push(fault);
                start = plus + 1;
            }
        }
        let expected = || format!("expected TENSOR:INDEX:BIT:FAULT, where FAULT is burstN, {}", KindReader::NAMES);
        faults.push(cells(&text[start..]).ok_or_else(expected)?);
        Ok(Self(faults))
    }
}

impl fmt::Display for ReplayAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&Vec::from_iter(self.0.iter().map(|cells| cells.join(":"))).join("+"))
    }
}

impl Serialize for ReplayAddress {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_within_names_and_kinds_do_not_split_an_address() {
        for (text, faults) in [
            ("a:b+c:1:2:flip+d,3,4,sa0", [["a:b+c", "1", "2", "flip"], ["d", "3", "4", "sa0"]]),
            ("w:1::set:1e+3+set,2,,word:0x7f", [["w", "1", "", "set:1e+3"], ["set", "2", "", "word:0x7f"]]),
            ("w:0:1::zero+w:2::set:+5", [["w:0", "1", "", "zero"], ["w", "2", "", "set:+5"]]),
        ] {
            assert_eq!(text.parse::<ReplayAddress>().unwrap().0, faults);
        }
    }
}
