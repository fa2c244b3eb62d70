//! The stored words that faults change, and how they are put into the bytes of a file.

use std::io::{Cursor, Read, Seek, SeekFrom, Write};

use crate::error::Built;
use crate::model::forest::{Forest, Owner};
use crate::model::tensor::{Role, Tensor, TensorId};
use crate::number::Meaning;

/// The faulty words of one of a model's tensors.
pub struct TensorChange<'a> {
    pub id: TensorId,
    pub tensor: &'a Tensor,
    pub meaning: Meaning,
    /// Each changed element and its faulty word, in rising order of element.
    pub words: Vec<(u32, u32)>,
}

impl TensorChange<'_> {
    /// Puts the faulty words into `file`, in which the tensor's words start at byte `start` and lie `stride` bits
    /// apart. It fails unless each golden word is found in its place.
    pub fn put(&self, file: &mut (impl Read + Write + Seek), start: u64, stride: u8) -> Built<()> {
        let width = self.tensor.codec.format.bits();
        for &(index, faulty) in &self.words {
            let bit = u64::from(index) * u64::from(stride);
            let (place, shift, mut bytes) = (SeekFrom::Start(start + bit / 8), bit % 8, [0; 8]);
            let length = (shift as usize + usize::from(width)).div_ceil(8);
            file.seek(place).and_then(|_| file.read_exact(&mut bytes[..length])).map_err(|error| error.to_string())?;
            let (stored, golden) = (u64::from_le_bytes(bytes), self.tensor.words.get(index as usize));
            if (stored >> shift) as u32 & u32::MAX >> (32 - width) != golden {
                return Err(self.not_stored());
            }
            let bytes = (stored ^ u64::from(golden ^ faulty) << shift).to_le_bytes();
            file.seek(place).and_then(|_| file.write_all(&bytes[..length])).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// Puts the faulty words into `bytes`, in which the tensor's words lie side by side from byte `start` on.
    pub fn put_at(&self, bytes: &mut [u8], start: usize) -> Built<()> {
        self.put(&mut Cursor::new(bytes), start as u64, self.tensor.codec.format.bits())
    }

    /// The message for a tensor whose words the file does not hold as they are.
    pub fn not_stored(&self) -> String {
        format!("{} is computed when the model is read, so the file has no place for a fault in it", self.tensor.name)
    }
}

/// One changed word of a forest.
pub struct NodeChange {
    pub role: Role,
    pub owner: Owner,
    pub word: u32,
}

impl NodeChange {
    /// The `changes` of `forest`, word by word. It refuses a feature that the model does not have.
    pub fn all(forest: &Forest, changes: &[TensorChange<'_>]) -> Built<Vec<Self>> {
        let mut all = Vec::new();
        for change in changes {
            let (role, owners) = (change.tensor.role, forest.owners(change.id));
            all.extend(change.words.iter().map(|&(index, word)| Self { role, owner: owners[index as usize], word }));
        }
        match all.iter().find(|it| it.role == Role::FeatureIndex && it.word as usize >= forest.features) {
            Some(Self { owner, word, .. }) => Err(format!(
                "{owner} would read feature {word} of {}, and no library defines what it then does",
                forest.features
            )),
            None => Ok(all),
        }
    }

    /// The value of a threshold or a leaf.
    pub fn value(&self) -> f32 {
        f32::from_bits(self.word)
    }
}
