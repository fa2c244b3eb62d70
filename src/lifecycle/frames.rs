//! The journal as bytes: a line that names the format, then checksummed frames that are only ever appended.
//!
//! A frame is a marker, the length and the CRC-32 of its payload (both little-endian), and the payload. The marker
//! lets a reader find the next frame behind a damaged one, so damage costs only the frames that it touches.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

const SIGNATURE: &[u8] = b"bitstorm journal 1\n";
const MARKER: [u8; 4] = [0xb5, 0x70, 0x9f, 0x0d];
const HEAD_BYTES: u64 = 12;

/// A journal's file, as a sequence of checksummed frames.
pub struct Frames {
    file: File,
    /// The offset at which the next frame is written: just after the last intact frame.
    end: u64,
}

/// What was wrong with a journal, if anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// The number of unreadable stretches that are followed by intact frames.
    pub gaps: usize,
    /// Whether the file ends in something other than a whole frame.
    pub torn: bool,
}

impl Frames {
    /// Treats `file` as empty until it is scanned.
    pub fn new(file: File) -> Self {
        Self { file, end: 0 }
    }

    /// Calls `visit` with the offset and payload of each intact frame.
    pub fn scan(&mut self, mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>) -> io::Result<Damage> {
        let size = self.file.metadata()?.len();
        self.check_signature()?;
        let mut damage = Damage::default();
        let mut next = Some(SIGNATURE.len() as u64).filter(|&at| at < size);
        while let Some(at) = next {
            next = match self.payload_at(at, size)? {
                Some(payload) => {
                    damage.gaps += usize::from(at != self.end.max(SIGNATURE.len() as u64));
                    visit(at, &payload)?;
                    self.end = at + HEAD_BYTES + payload.len() as u64;
                    Some(self.end)
                }
                None => self.find_marker(at + 1)?,
            };
        }
        damage.torn = size > self.end;
        Ok(damage)
    }

    fn check_signature(&self) -> io::Result<()> {
        let mut start = Vec::new();
        self.at(0)?.take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
        if SIGNATURE.starts_with(&start) {
            Ok(())
        } else if start.starts_with(b"bitstorm journal ") {
            Err(io::Error::other("its format is newer than this release reads; update bitstorm"))
        } else {
            Err(io::Error::other("its start is damaged, or it is no bitstorm journal; --overwrite starts afresh"))
        }
    }

    fn at(&self, offset: u64) -> io::Result<&File> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }

    fn payload_at(&self, offset: u64, size: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(room) = size.checked_sub(offset + HEAD_BYTES) else { return Ok(None) };
        let mut file = self.at(offset)?;
        let mut head = [[0; 4]; 3];
        file.read_exact(head.as_flattened_mut())?;
        let [marker, length, checksum] = head;
        let length = u32::from_le_bytes(length);
        if marker != MARKER || length == 0 || u64::from(length) > room {
            return Ok(None);
        }
        let mut payload = vec![0; length as usize];
        file.read_exact(&mut payload)?;
        Ok((crc32fast::hash(&payload).to_le_bytes() == checksum).then_some(payload))
    }

    fn find_marker(&self, from: u64) -> io::Result<Option<u64>> {
        let mut window = 0_u32;
        for (last, byte) in (from..).zip(BufReader::new(self.at(from)?).bytes()) {
            window = window << 8 | u32::from(byte?);
            if window.to_be_bytes() == MARKER {
                return Ok(Some(last - 3));
            }
        }
        Ok(None)
    }

    /// The payload of the frame at `offset`, which must come from `scan` or `append`.
    pub fn read(&self, offset: u64) -> io::Result<Vec<u8>> {
        self.payload_at(offset, self.end)?.ok_or_else(|| io::Error::other("it changed while it was in use"))
    }

    /// Truncates the file after the last intact frame.
    pub fn trim(&mut self) -> io::Result<()> {
        self.file.set_len(self.end)
    }

    /// Adds a frame and returns its offset. After a failure the file ends in a partial frame, as it does after a crash.
    pub fn append(&mut self, payload: &[u8]) -> io::Result<u64> {
        let length =
            u32::try_from(payload.len()).map_err(|_| io::Error::other("a block's results are too large to store"))?;
        let signature = if self.end == 0 { SIGNATURE } else { &[] };
        let checksum = crc32fast::hash(payload);
        let mut file = self.at(self.end)?;
        file.write_all(&[signature, &MARKER, &length.to_le_bytes(), &checksum.to_le_bytes()].concat())?;
        file.write_all(payload)?;
        let offset = self.end + signature.len() as u64;
        self.end = offset + HEAD_BYTES + u64::from(length);
        Ok(offset)
    }

    /// Waits until the frames would survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAYLOADS: [&[u8]; 3] = [b"first", &[0xb5, 0x70, 0x9f, 0x0d, 1, 0, 0, 0, 7], b"third"];

    fn journal_bytes() -> Vec<u8> {
        let mut frames = Frames::new(tempfile::tempfile().unwrap());
        for payload in PAYLOADS {
            frames.append(payload).unwrap();
        }
        let mut bytes = Vec::new();
        frames.at(0).unwrap().read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn scan(bytes: &[u8]) -> io::Result<(Vec<Vec<u8>>, Damage)> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        let mut found = Vec::new();
        let damage = Frames::new(file).scan(|_, payload| {
            found.push(payload.to_vec());
            Ok(())
        })?;
        Ok((found, damage))
    }

    #[test]
    fn a_journal_cut_anywhere_gives_its_whole_frames() {
        let bytes = journal_bytes();
        let ends = [36, 57, 74];
        assert_eq!(bytes.len(), 74);
        for length in 1..=bytes.len() {
            let (found, damage) = scan(&bytes[..length]).unwrap();
            assert_eq!(found, PAYLOADS[..ends.iter().filter(|&&end| end <= length).count()]);
            assert_eq!(damage, Damage { gaps: 0, torn: !ends.contains(&length) });
        }
    }

    #[test]
    fn any_flipped_bit_costs_one_frame_and_is_noticed() {
        let bytes = journal_bytes();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            if bit / 8 < SIGNATURE.len() {
                assert!(scan(&damaged).is_err());
                continue;
            }
            let (found, damage) = scan(&damaged).unwrap();
            assert_eq!(found.len(), 2);
            assert!(found.iter().all(|payload| PAYLOADS.contains(&payload.as_slice())));
            assert_ne!(damage, Damage::default());
        }
    }
}
