//! Writes `map.npz`.

use std::io::{self, BufWriter, Seek, Write};

use npyz::WriterBuilder;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::part::Count;
use crate::fault::site::Site;

pub const NAME: &str = "map.npz";

/// Adds the predictions of `site` to `archive`, in the tensor's shape with an axis for its bits.
pub fn add<C: Count>(archive: &mut ZipWriter<impl Write + Seek>, site: &Site, counts: &[C]) -> io::Result<()> {
    // Nearly all counts are zero, so the fastest compression is enough.
    let options = SimpleFileOptions::default().compression_level(Some(1)).large_file(size_of_val(counts) >= 1 << 31);
    archive.start_file(format!("{}.npy", site.name), options)?;
    let shape = Vec::from_iter(site.shape.iter().map(|&length| length as u64).chain([site.width.into()]));
    let buffered = BufWriter::with_capacity(1 << 20, archive);
    let mut array = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(buffered).begin_nd()?;
    array.extend(counts.iter().copied())?;
    array.finish()
}
