//! Turns both of XGBoost's formats into standard JSON, so that one parser reads them.

use std::fmt::Write;

use crate::error::Built;
use crate::limits;

/// A JSON number that becomes infinite when it is converted to f32.
const INFINITY: &str = "1e39";
const DAMAGED: &str = "the UBJSON file is cut short or damaged; save the model again";

/// Converts XGBoost's JSON to standard JSON. XGBoost writes a bare `NaN` and `Infinity`, which JSON does not have.
/// Strings are left as they are.
pub fn from_text(text: &str) -> String {
    let (mut json, mut in_string) = (String::with_capacity(text.len()), false);
    for part in text.split_inclusive('"') {
        if in_string {
            json.push_str(part);
        } else {
            json.push_str(&part.replace("NaN", "null").replace("Infinity", INFINITY));
        }
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        in_string ^= backslashes % 2 == 0;
    }
    json
}

/// Reads Universal Binary JSON, in which a letter gives each value's type and numbers are big-endian.
pub fn from_binary(bytes: &[u8]) -> Built<String> {
    let mut reader = BinaryReader { rest: bytes, json: String::new() };
    reader.marked_value(0).ok_or(DAMAGED)?;
    Ok(reader.json)
}

struct BinaryReader<'a> {
    rest: &'a [u8],
    json: String,
}

impl BinaryReader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*bytes)
    }

    fn skips(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn integer(&mut self, marker: u8) -> Option<i64> {
        Some(match marker {
            b'i' => i8::from_be_bytes(self.take()?).into(),
            b'U' | b'C' => u8::from_be_bytes(self.take()?).into(),
            b'I' => i16::from_be_bytes(self.take()?).into(),
            b'l' => i32::from_be_bytes(self.take()?).into(),
            b'L' => i64::from_be_bytes(self.take()?),
            _ => return None,
        })
    }

    /// Reads a count of bytes or of values. Each takes at least a byte, so a count beyond the file's end is invalid.
    fn length(&mut self) -> Option<usize> {
        let [marker] = self.take()?;
        usize::try_from(self.integer(marker)?).ok().filter(|&length| length <= self.rest.len())
    }

    fn string(&mut self) -> Option<()> {
        let length = self.length()?;
        let text = String::from_utf8_lossy(self.rest.split_off(..length)?);
        self.json.push_str(&serde_json::to_string(&text).ok()?);
        Some(())
    }

    fn marked_value(&mut self, depth: usize) -> Option<()> {
        let [marker] = self.take()?;
        match marker {
            b'Z' => self.json.push_str("null"),
            b'T' => self.json.push_str("true"),
            b'F' => self.json.push_str("false"),
            b'S' => self.string()?,
            b'[' | b'{' if depth < limits::NESTING => self.container(marker, depth)?,
            _ => self.number(marker)?,
        }
        Some(())
    }

    fn number(&mut self, marker: u8) -> Option<()> {
        let float = match marker {
            b'd' => f32::from_be_bytes(self.take()?).into(),
            b'D' => f64::from_be_bytes(self.take()?),
            _ => {
                let integer = self.integer(marker)?;
                return write!(self.json, "{integer}").ok();
            }
        };
        match float {
            _ if float.is_nan() => self.json.push_str("null"),
            _ if float.is_infinite() => self.json.extend([if float < 0.0 { "-" } else { "" }, INFINITY]),
            _ => self.json.push_str(zmij::Buffer::new().format_finite(float)),
        }
        Some(())
    }

    /// Reads an array or an object. `$` gives one type for all its values, and `#` their count in place of an end
    /// marker.
    fn container(&mut self, open: u8, depth: usize) -> Option<()> {
        let close = if open == b'[' { b']' } else { b'}' };
        let kind = if self.skips(b'$') { Some(self.take::<1>()?[0]) } else { None };
        let count = if self.skips(b'#') { Some(self.length()?) } else { None };
        self.json.push(open.into());
        for position in 0.. {
            if count.map_or_else(|| self.skips(close), |count| position == count) {
                break;
            }
            self.json.extend((position > 0).then_some(','));
            if open == b'{' {
                self.string()?;
                self.json.push(':');
            }
            match kind {
                Some(marker) => self.number(marker)?,
                None => self.marked_value(depth + 1)?,
            }
        }
        self.json.push(close.into());
        Some(())
    }
}
