//! Fault lists: our own `tensor,index,bit,fault`, and the public benchmark's `Injection,Layer,TensorIndex,Bit`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use super::replacement::{Replacement, Replacer};
use super::target::missing_array;
use super::{Fault, FaultKind};
use crate::error::{Error, Result};
use crate::number::Meaning;
use crate::text::{self, TableReader, TableRow, excerpt};

/// How many of a file's first rows are searched for the header, since titles may stand above it.
const TITLE_ROWS: usize = 20;
const OWN_COLUMNS: [&str; 4] = ["tensor", "index", "bit", "fault"];
const FURTHER_COLUMNS: [&str; 2] = ["burst", "strike_group"];
const BENCHMARK_COLUMNS: [&str; 3] = ["layer", "tensorindex", "bit"];

/// A tensor that a list may name.
#[derive(Clone, Debug, PartialEq)]
pub struct Addressable {
    pub name: String,
    pub shape: Vec<usize>,
    /// The number of bits in the tensor's stored words.
    pub bits: u8,
    pub meaning: Meaning,
}

/// Reads the kinds of fault in the rows of one list. A `random` word follows from the seed, the element, and the number
/// of earlier rows that made that element random.
pub struct KindReader {
    seed: u64,
    repeats: HashMap<(String, u32), u32>,
}

impl KindReader {
    /// The kinds of fault, as a message lists them.
    pub const NAMES: &str = "sa0, sa1, flip, zero, set:VALUE, word:BITS or random";

    pub fn new(seed: u64) -> Self {
        Self { seed, repeats: HashMap::new() }
    }

    /// Whether `cell` is the name of a kind of fault.
    pub fn knows(cell: &str) -> bool {
        Self::of_one_bit(cell).is_some() || matches!(Replacement::parse(cell), Some(Ok(_)))
    }

    fn of_one_bit(cell: &str) -> Option<FaultKind> {
        FaultKind::OF_ONE_BIT.into_iter().find(|kind| cell.eq_ignore_ascii_case(&kind.name()))
    }

    /// The fault in `tensor` that the cells of a row name.
    pub fn fault(&mut self, tensor: &Addressable, [index, bit, kind]: [&str; 3]) -> Result<Fault, String> {
        let Some(replacement) = Replacement::parse(kind).transpose()? else {
            let kind = Self::of_one_bit(kind).ok_or_else(|| format!("fault {} is not {}", excerpt(kind), Self::NAMES));
            return Ok(Fault { kind: kind?, bit: tensor.bit(bit)?, index: flat_index(index, tensor)? });
        };
        if !bit.is_empty() {
            return Err(format!("the fault {replacement} replaces a whole word, so leave its bit empty"));
        }
        let (index, mut repeat) = (flat_index(index, tensor)?, 0);
        if replacement == Replacement::Random {
            let earlier = self.repeats.entry((tensor.name.clone(), index)).or_default();
            repeat = std::mem::replace(earlier, earlier.wrapping_add(1));
        }
        let replacer = Replacer::new(&tensor.name, tensor.bits, &tensor.meaning, self.seed);
        Ok(Fault { index, bit: 0, kind: replacer.kind(replacement, index, repeat)? })
    }
}

/// Streams a list's faults in the file's order, each with the position of its tensor among those given.
///
/// Every fault that is yielded lies inside its tensor. A list without faults yields an error.
pub struct FaultList<'a> {
    table: TableReader<'a>,
    tensors: &'a [Addressable],
    by_name: HashMap<&'a str, usize>,
    header: TableRow,
    /// The columns of the tensor, the index and the bit.
    columns: [usize; 3],
    /// The column of the kind of fault. The benchmark's format has none, since all its faults are flips.
    kind_column: Option<usize>,
    /// The columns of the size of a burst and of the strike group, where the list has them.
    burst_column: Option<usize>,
    group_column: Option<usize>,
    /// The strike group (faults that occur together) of the row that was read last. It is empty for a single fault.
    pub strike_group: String,
    is_empty: bool,
    kinds: KindReader,
}

impl<'a> FaultList<'a> {
    /// Opens the list at `path`. `seed` decides the words of its `random` faults.
    pub fn open(path: &Path, tensors: &'a [Addressable], seed: u64) -> Result<Self> {
        Self::new(path, File::open(path).map_err(|error| Error::file(path, error))?, tensors, seed)
    }

    fn new(path: &Path, source: impl Read + Seek + 'a, tensors: &'a [Addressable], seed: u64) -> Result<Self> {
        let (mut table, mut lacking) = (TableReader::new(path, source)?, None);
        for _ in 0..TITLE_ROWS {
            let Some(header) = table.next().transpose()? else { break };
            let keys: Vec<String> = header.cells().map(text::key).collect();
            let find = |name: &str| keys.iter().position(|key| key == name);
            let (columns, kind_column, names) = match (OWN_COLUMNS.map(find), BENCHMARK_COLUMNS.map(find)) {
                ([Some(tensor), Some(index), Some(bit), kind @ Some(_)], _) => {
                    ([tensor, index, bit], kind, &OWN_COLUMNS[..])
                }
                (_, [Some(layer), Some(index), Some(bit)]) => {
                    ([layer, index, bit], find("fault"), &BENCHMARK_COLUMNS[..])
                }
                (own, _) => {
                    if own.iter().flatten().count() >= 2 {
                        lacking = lacking.or(OWN_COLUMNS.into_iter().find(|name| find(name).is_none()));
                    }
                    continue;
                }
            };
            let is_twice = |name: &&&str| keys.iter().filter(|&key| *key == text::key(name)).count() > 1;
            if let Some(name) = names.iter().chain(&FURTHER_COLUMNS).find(is_twice) {
                return Err(table.error(header.line, format!("more than one column is called {name:?}")));
            }
            let by_name = tensors.iter().enumerate().map(|(at, tensor)| (tensor.name.trim(), at)).collect();
            let [burst_column, group_column] = FURTHER_COLUMNS.map(|name| find(&text::key(name)));
            let (strike_group, is_empty) = (String::new(), true);
            return Ok(Self {
                table,
                tensors,
                by_name,
                header,
                columns,
                kind_column,
                burst_column,
                group_column,
                strike_group,
                is_empty,
                kinds: KindReader::new(seed),
            });
        }
        let found = lacking.map_or("found no header".into(), |name| format!("the header has no column {name:?}"));
        Err(Error::file(
            path,
            format!("{found}; a fault list needs tensor,index,bit,fault or Injection,Layer,TensorIndex,Bit"),
        ))
    }

    fn read(&mut self) -> Result<Option<(usize, Fault)>> {
        while let Some(row) = self.table.next().transpose()? {
            // Lists that were joined end to end repeat their header.
            if !row.cells().eq(self.header.cells()) {
                self.is_empty = false;
                self.strike_group = self.group_column.map_or("", |column| text::name_in_cell(row.cell(column))).into();
                return self.fault(&row).map(Some).map_err(|cause| self.table.error(row.line, cause));
            }
        }
        let empty = || self.table.error(self.header.line, "no faults follow the header");
        if std::mem::take(&mut self.is_empty) { Err(empty()) } else { Ok(None) }
    }

    fn fault(&mut self, row: &TableRow) -> Result<(usize, Fault), String> {
        // Refuse a row with more cells than the header, since a stray delimiter would shift the cells after it.
        if row.filled() > self.header.len() {
            let (cells, columns) = (row.filled(), self.header.len());
            return Err(format!("the row has {cells} cells, but the header has {columns}; put a tuple in quotes"));
        }
        let [name, index, bit] = self.columns.map(|column| row.cell(column));
        let at = self.tensor(text::name_in_cell(name))?;
        let kind = self.kind_column.map_or("flip", |column| row.cell(column));
        let fault = self.kinds.fault(&self.tensors[at], [index, bit, kind])?;
        Ok((at, self.tensors[at].burst(fault, self.burst_column.map_or("", |column| row.cell(column)))?))
    }

    fn tensor(&self, name: &str) -> Result<usize, String> {
        let is_layer = text::key(self.header.cell(self.columns[0])) == "layer";
        let of_layer = is_layer.then(|| format!("{name}.weight"));
        let wanted = of_layer.as_deref().unwrap_or(name);
        if let Some(&at) =
            self.by_name.get(wanted).or_else(|| self.by_name.get(name).filter(|_| name.ends_with(".weight")))
        {
            return Ok(at);
        }
        Err(no_such_tensor(self.tensors, wanted))
    }
}

impl Addressable {
    fn bit(&self, cell: &str) -> Result<u8, String> {
        let bit = text::whole_number(cell).filter(|bit| (0..self.bits.into()).contains(bit));
        let (name, highest) = (&self.name, self.bits.saturating_sub(1));
        let wrong = || format!("bit {} is not one of the bits of {name}, 0 to {highest}", excerpt(cell));
        bit.map(|bit| bit as u8).ok_or_else(wrong)
    }

    /// Extends `fault` to a burst of `size` bits, from its own bit upward. An empty cell means one bit.
    pub fn burst(&self, fault: Fault, size: &str) -> Result<Fault, String> {
        let (Fault { bit, .. }, Self { name, bits, .. }) = (fault, self);
        match if size.is_empty() { Some(1) } else { text::whole_number(size) } {
            Some(1) => Ok(fault),
            Some(2..) if fault.kind != FaultKind::Flip => {
                Err("a burst flips its bits, so its fault must be flip".into())
            }
            Some(size @ 2..) if size <= i64::from(bits - bit) => {
                Ok(Fault { kind: FaultKind::burst(size as u8), ..fault })
            }
            Some(size @ 2..) => Err(format!("a burst of {size} from bit {bit} runs past the {bits} bits of {name}")),
            _ => Err(format!("burst {} is not a number of bits, 1 or more", excerpt(size))),
        }
    }
}

/// The error message for when none of `tensors` is called `wanted`.
pub fn no_such_tensor(tensors: &[Addressable], wanted: &str) -> String {
    let start: String = wanted.chars().take(200).collect();
    let nearest = tensors.iter().min_by_key(|tensor| strsim::levenshtein(&tensor.name, &start));
    let hint = nearest.map_or(String::new(), |tensor| format!("; the nearest name is {:?}", tensor.name));
    let has_array = tensors.iter().any(|tensor| tensor.name == "array.sum");
    let (name, flag) = (excerpt(wanted), if has_array { "" } else { missing_array(wanted) });
    format!("the model has no tensor {name} that a fault can hit{hint} (`bitstorm inspect` lists them){flag}")
}

impl Iterator for FaultList<'_> {
    type Item = Result<(usize, Fault)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Reads a flat index, or a tuple with one index for each axis.
fn flat_index(cell: &str, tensor: &Addressable) -> Result<u32, String> {
    let Addressable { name, shape, .. } = tensor;
    let below = |index: i64, size: usize| usize::try_from(index).ok().filter(|&index| index < size);
    let elements = shape.iter().product();
    let tuple = cell.strip_prefix(['(', '[']).and_then(|inner| inner.strip_suffix([')', ']']));
    let flat = match tuple {
        None => {
            let index = text::whole_number(cell)
                .ok_or_else(|| format!("index {} is not a plain whole number", excerpt(cell)))?;
            below(index, elements)
        }
        Some(tuple) => {
            let indices: Option<Vec<i64>> =
                tuple.trim().split_terminator(',').map(|index| index.trim().parse().ok()).collect();
            let indices = indices.filter(|indices| indices.len() == shape.len()).ok_or_else(|| {
                format!(
                    "index {} needs one whole number for each axis of {name}, whose shape is {shape:?}",
                    excerpt(cell)
                )
            })?;
            indices.into_iter().zip(shape).try_fold(0, |flat, (index, &size)| Some(flat * size + below(index, size)?))
        }
    };
    flat.and_then(|flat| u32::try_from(flat).ok()).ok_or_else(|| {
        format!("index {} is outside {name}, which has {elements} elements in shape {shape:?}", excerpt(cell))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::damage::damaged_copies;
    use crate::number::{Codec, Format};

    const OWN: &str = "tensor,index,bit,fault,trials\nconv1.weight,23,31,flip,7\n'=fc.weight,0,0,flip,7\n";
    const BENCHMARK: &str = "Injection,Layer,TensorIndex,Bit\n0,conv1,\"(1, 2, 3)\",31\n1,=fc,\"(0,)\",0\n";

    fn tensors() -> [Addressable; 2] {
        let tensor = |name: &str, shape: &[usize], format: Format| {
            let meaning = Codec::plain(format).into();
            Addressable { name: name.into(), shape: shape.to_vec(), bits: format.bits(), meaning }
        };
        [tensor("conv1.weight", &[2, 3, 4], Format::F32), tensor("=fc.weight", &[5], "fixed8.4".parse().unwrap())]
    }

    fn read(bytes: &[u8]) -> Result<Vec<(usize, Fault)>> {
        FaultList::new(Path::new("list.csv"), std::io::Cursor::new(bytes), &tensors(), 0)?.collect()
    }

    #[test]
    fn both_formats_and_their_untidy_forms_give_the_same_faults() {
        let flip = |index, bit| Fault { index, bit, kind: FaultKind::Flip };
        let untidy = "\u{feff}My faults\r\n\r\n FAULT ;Bit;Tensor;Index;\r\nFlip;31,0;conv1.weight;23;\r\nflip;0;=fc.weight;0;\r\n;;;;";
        for list in [OWN, BENCHMARK, untidy, &BENCHMARK.replace(",\"", ", \"")] {
            assert_eq!(read(list.as_bytes()).unwrap(), [(0, flip(23, 31)), (1, flip(0, 0))], "{list}");
        }
    }

    #[test]
    fn replaced_words_need_no_bit_and_each_random_row_gets_its_own_word() {
        let rows = ["zero", "set:-1", "word:0x7f", "random", "random"].map(|kind| format!("=fc.weight,2,,{kind}\n"));
        let faults = read(format!("tensor,index,bit,fault\n{}", rows.concat()).as_bytes()).unwrap();
        let words = Vec::from_iter(faults.iter().map(|(_, fault)| fault.mask().apply(0x55)));
        assert!(words[..3] == [0, 0xf0, 0x7f] && words[3] != words[4], "{words:?}");
    }

    #[test]
    fn a_bad_row_is_refused_with_its_line_and_cause() {
        for (row, cause) in [
            ("conv1.wieght,0,0,sa0", "the nearest name is \"conv1.weight\""),
            ("conv1.weight,24,0,sa0", "outside conv1.weight"),
            ("conv1.weight,-1,0,sa0", "outside conv1.weight"),
            ("conv1.weight,\"(0, 3, 0)\",0,sa0", "outside conv1.weight"),
            ("conv1.weight,\"(0, 3)\",0,sa0", "each axis"),
            ("conv1.weight,1.000,0,sa0", "whole number"),
            ("=fc.weight,0,8,sa0", "0 to 7"),
            ("conv1.weight,0,0", "not sa0, sa1, flip, zero"),
            ("conv1.weight,0,,flip", "not one of the bits"),
            ("conv1.weight,0,3,zero", "leave its bit empty"),
            ("=fc.weight,0,,set:8", "cannot have the fault set:8: its fixed8.4 words hold -8 to 7.9375"),
            ("=fc.weight,0,,word:0x100", "the largest is 0xff"),
            ("conv1.weight,(0,1,2),0,sa0", "6 cells"),
        ] {
            let message = read(format!("{OWN}\n{row}\n").as_bytes()).unwrap_err().to_string();
            assert!(message.starts_with("list.csv: line 5: ") && message.contains(cause), "{message}");
        }
        assert!(read(b"tensor,index,bit\na,1,2").unwrap_err().to_string().contains("no column \"fault\""));
        assert!(read(b"tensor,index,bit,fault\n").unwrap_err().to_string().contains("no faults"));
    }

    #[test]
    fn no_damaged_list_gives_a_fault_outside_its_tensor() {
        for list in [OWN, BENCHMARK].iter().flat_map(|list| damaged_copies(list.as_bytes(), 2000)) {
            for (at, fault) in read(&list).unwrap_or_default() {
                let tensor = &tensors()[at];
                assert!((fault.index as usize) < tensor.shape.iter().product() && fault.bit < tensor.bits);
            }
        }
    }
}
