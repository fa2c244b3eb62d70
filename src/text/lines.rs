//! Splits a stream into lines, whatever its encoding and line ends.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const CHUNK: u64 = 64 << 10;

/// Reads UTF-8, UTF-16 of either byte order, and Windows-1252, which spreadsheets write by default.
pub struct Lines<'a> {
    source: Box<dyn Read + Send + 'a>,
    /// Turns UTF-16 into UTF-8.
    decoder: Option<Decoder>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been handed out.
    used: usize,
    at_end: bool,
    after_return: bool,
    longest: usize,
    /// The number of the last line read, from 1.
    pub number: u64,
}

impl<'a> Lines<'a> {
    /// Refuses lines of more than `longest` bytes.
    pub fn new(source: impl Read + Send + 'a, longest: usize) -> Result<Self, String> {
        let mut lines = Self {
            source: Box::new(source),
            decoder: None,
            buffer: Vec::new(),
            used: 0,
            at_end: false,
            after_return: false,
            longest,
            number: 0,
        };
        let chunk = lines.chunk()?;
        let (encoding, mark) = Encoding::for_bom(&chunk).unwrap_or(match chunk[..] {
            [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, 0),
            [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, 0),
            _ => (UTF_8, 0),
        });
        lines.decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        lines.take_in(&chunk[mark..])?;
        Ok(lines)
    }

    /// Appends the next line, without its end. False if there is none.
    pub fn append_to(&mut self, text: &mut String) -> Result<bool, String> {
        let mut searched = 0;
        loop {
            if self.after_return && self.used < self.buffer.len() {
                self.used += usize::from(self.buffer[self.used] == b'\n');
                self.after_return = false;
            }
            let rest = &self.buffer[self.used..];
            let end =
                rest[searched..].iter().position(|byte| matches!(byte, b'\n' | b'\r' | 0)).map(|at| searched + at);
            if end.is_none() && !self.at_end {
                if rest.len() > self.longest {
                    return Err(format!("line {} is longer than the limit of {} bytes", self.number + 1, self.longest));
                }
                searched = rest.len();
                let chunk = self.chunk()?;
                self.take_in(&chunk)?;
                continue;
            }
            if rest.is_empty() {
                return Ok(false);
            }
            self.number += 1;
            let ending = end.map(|end| rest[end]);
            if ending == Some(0) {
                return Err(format!("line {} holds a zero byte: this is not a text file", self.number));
            }
            let line = &rest[..end.unwrap_or(rest.len())];
            match str::from_utf8(line) {
                Ok(line) => text.push_str(line),
                Err(_) => text.push_str(&WINDOWS_1252.decode_without_bom_handling(line).0),
            }
            self.after_return = ending == Some(b'\r');
            self.used += line.len() + usize::from(end.is_some());
            return Ok(true);
        }
    }

    fn chunk(&mut self) -> Result<Vec<u8>, String> {
        let mut chunk = Vec::with_capacity(CHUNK as usize);
        self.source.by_ref().take(CHUNK).read_to_end(&mut chunk).map_err(|error| error.to_string())?;
        self.at_end = (chunk.len() as u64) < CHUNK;
        Ok(chunk)
    }

    fn take_in(&mut self, chunk: &[u8]) -> Result<(), String> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        let Some(decoder) = &mut self.decoder else {
            self.buffer.extend_from_slice(chunk);
            return Ok(());
        };
        // Two bytes of UTF-16 make at most three of UTF-8, and a character may be left over from the last chunk.
        let mut text = String::with_capacity(chunk.len() * 2 + 16);
        match decoder.decode_to_string_without_replacement(chunk, &mut text, self.at_end).0 {
            DecoderResult::InputEmpty => self.buffer.extend_from_slice(text.as_bytes()),
            _ => return Err("the UTF-16 text is damaged or cut short; save the file again".into()),
        }
        Ok(())
    }
}
