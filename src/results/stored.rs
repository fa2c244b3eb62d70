//! How journals hold counts and faults, so that their types can gain fields. Use it as `#[serde(with = "stored")]`.
//!
//! Each value is stored as a row of whole numbers, to whose end a later release may add. While all added numbers are
//! zero, the row is written bare, as the first release wrote it. Otherwise it starts with [`LONGER`] and its length.

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::engine::{CopyTally, LostWalks};
use crate::fault::{Fault, FaultId};
use crate::outcome::Tally;
use crate::protect::Words;

/// Marks a row that is longer than the first release's. No real count is ever this large.
const LONGER: u64 = u64::MAX;
/// The most numbers in a row.
const LONGEST: usize = 16;

pub trait Stored: Sized {
    type Form: Serialize + DeserializeOwned;

    fn to_form(&self) -> Self::Form;
    fn from_form(form: Self::Form) -> Option<Self>;
}

/// Stores a struct as the row of its `count` fields. A new field must go at the end of the list.
macro_rules! counts {
    ($type:ty: $released:literal released of $($count:ident),+) => {
        impl Stored for $type {
            type Form = Numbers<$released>;

            fn to_form(&self) -> Self::Form {
                [$(self.$count),+].into()
            }

            fn from_form(Numbers([$($count,)+ ..]): Self::Form) -> Option<Self> {
                Some(Self { $($count),+ })
            }
        }
    };
}

counts!(Tally: 5 released of masked, safe, r#unsafe, top1_changed, non_finite, screened, audited, missed, run_in_full,
    detected, unsafe_undetected, missed_objects, ghost_objects, not_reached);

impl Stored for CopyTally {
    type Form = (<Tally as Stored>::Form, Numbers<4>);

    fn to_form(&self) -> Self::Form {
        let Self { tally, correct, correct_not_finite, flips, lost_walks: LostWalks { out_of_range, endless }, words } =
            *self;
        (
            tally.to_form(),
            [
                correct,
                flips,
                out_of_range,
                endless,
                correct_not_finite,
                words.corrected_words,
                words.uncorrectable_words,
            ]
            .into(),
        )
    }

    fn from_form((tally, Numbers(numbers)): Self::Form) -> Option<Self> {
        let [correct, flips, out_of_range, endless, correct_not_finite, corrected_words, uncorrectable_words, ..] =
            numbers;
        let (lost_walks, words) = (LostWalks { out_of_range, endless }, Words { corrected_words, uncorrectable_words });
        Some(Self { tally: Tally::from_form(tally)?, correct, correct_not_finite, flips, lost_walks, words })
    }
}

impl Stored for FaultId {
    type Form = Numbers<3>;

    fn to_form(&self) -> Self::Form {
        self.numbers().map(u64::from).into()
    }

    fn from_form(Numbers(row): Self::Form) -> Option<Self> {
        let fits = row.iter().all(|&number| u32::try_from(number).is_ok());
        Self::from_numbers(std::array::from_fn(|at| row[at] as u32)).filter(|_| fits)
    }
}

impl Stored for Fault {
    type Form = <FaultId as Stored>::Form;

    fn to_form(&self) -> Self::Form {
        FaultId::Single(*self).to_form()
    }

    fn from_form(form: Self::Form) -> Option<Self> {
        if let FaultId::Single(fault) = FaultId::from_form(form)? { Some(fault) } else { None }
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Form = Vec<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.iter().map(T::to_form).collect()
    }

    fn from_form(form: Self::Form) -> Option<Self> {
        form.into_iter().map(T::from_form).collect()
    }
}

pub fn serialize<T: Stored, S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
    value.to_form().serialize(out)
}

pub fn deserialize<'de, T: Stored, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    T::from_form(T::Form::deserialize(from)?).ok_or_else(|| de::Error::custom("a number is out of range"))
}

/// A row of numbers, padded with zeros. The first release stored only the first `RELEASED` of them.
#[derive(Debug, Default, PartialEq)]
pub struct Numbers<const RELEASED: usize>([u64; LONGEST]);

impl<const RELEASED: usize, const N: usize> From<[u64; N]> for Numbers<RELEASED> {
    fn from(numbers: [u64; N]) -> Self {
        let mut row = Self::default();
        row.0[..N].copy_from_slice(&numbers);
        row
    }
}

impl<const RELEASED: usize> Serialize for Numbers<RELEASED> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let length = self.0.iter().rposition(|&number| number != 0).map_or(0, |last| last + 1).max(RELEASED);
        let start = if length > RELEASED { &[LONGER, length as u64][..] } else { &[] };
        let mut row = out.serialize_tuple(start.len() + length)?;
        start.iter().chain(&self.0[..length]).try_for_each(|number| row.serialize_element(number))?;
        row.end()
    }
}

impl<'de, const RELEASED: usize> Deserialize<'de> for Numbers<RELEASED> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_tuple(2 + LONGEST, Self::default())
    }
}

impl<'de, const RELEASED: usize> Visitor<'de> for Numbers<RELEASED> {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a row of numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut row: A) -> Result<Self, A::Error> {
        let too_long = || de::Error::custom("a row of numbers is too long");
        let mut next = || row.next_element::<u64>()?.ok_or_else(too_long);
        self.0[0] = next()?;
        let unread = if self.0[0] == LONGER { 0..next()? as usize } else { 1..RELEASED };
        for number in self.0.get_mut(unread).ok_or_else(too_long)? {
            *number = next()?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_grows_only_when_a_later_count_is_used() {
        let bytes = |row: &Numbers<2>| postcard::to_extend(&(row, 9_u8), Vec::new()).unwrap();
        assert_eq!(bytes(&[7, 0, 0, 0].into()), [7, 0, 9]);
        for row in [[7, 0, 0, 0], [0, 300, 0, 1]].map(Numbers::<2>::from) {
            assert_eq!(postcard::from_bytes(&bytes(&row)), Ok((row, 9_u8)));
        }
    }
}
