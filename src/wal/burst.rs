//! Spares a burst of small buffered commits a system call each.
//!
//! Once many have come since the last sync, the log is grown with zeros, and the next records are
//! copied into a mapping of those. They are then in the page cache just as if they had been
//! written, so a killed process loses none. Every sync ends the burst, so no mapping grows old.

use std::ops::Range;

use super::zeros::Zeros;
use crate::base::error::Result;
use crate::env::fs::{Mapping, OpenFile};

/// Mapping a longer record's pages costs as much as the call that it saves.
const MAX_RECORD: usize = 16 << 10;

pub(super) struct Burst {
    /// How many bytes make a burst. The file is mapped up to 32 times as far ahead.
    threshold: u64,
    /// The bytes of small records in this one so far.
    bytes: u64,
    mapped: Option<(Range<u64>, Box<dyn Mapping>)>,
}

impl Burst {
    pub fn new(threshold: usize) -> Self {
        Self { threshold: threshold as u64, bytes: 0, mapped: None }
    }

    pub fn end(&mut self) {
        (self.bytes, self.mapped) = (0, None);
    }

    #[inline]
    pub fn reaches(&self, end: u64) -> bool {
        self.mapped.as_ref().is_some_and(|(extent, _)| end <= extent.end)
    }

    /// Writes `record` at `offset`, by whichever way is cheaper.
    #[inline]
    pub fn write(
        &mut self,
        file: &OpenFile,
        record: &[u8],
        offset: u64,
        zeros: &mut Zeros,
    ) -> Result<()> {
        let end = offset + record.len() as u64;
        if !self.reaches(end) {
            self.mapped = None;
            if record.len() > MAX_RECORD {
                self.end();
                return file.write_at(record, offset);
            }
            // A sync may be busy with the zeros that are there, and would take their pages back.
            if self.bytes >= self.threshold && end > zeros.end {
                self.map_ahead(file, offset..end, zeros)?;
            }
        }
        self.bytes += record.len() as u64;
        match &mut self.mapped {
            Some((extent, mapping)) => mapping.write_at(record, (offset - extent.start) as usize),
            None => file.write_at(record, offset)?,
        }
        Ok(())
    }

    #[cold]
    fn map_ahead(&mut self, file: &OpenFile, record: Range<u64>, zeros: &mut Zeros) -> Result<()> {
        let end = record.end + self.bytes.min(32 * self.threshold);
        let end = zeros.grow(file, record.start..end, 2 * self.threshold)?;
        self.mapped = file.map(record.start..end).map(|mapping| (record.start..end, mapping));
        if self.mapped.is_none() {
            // This log will do without.
            self.threshold = u64::MAX;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_on_past_its_mapping_into_zeros_that_a_synced_commit_has_added() {
        let (file, mut zeros) = (OpenFile::scratch().unwrap(), Zeros::default());
        let (mut burst, mut read) = (Burst::new(64), vec![0; 5000]);
        for offset in (0..5000).step_by(100) {
            burst.write(&file, &[7; 100], offset, &mut zeros).unwrap();
            if offset == 100 {
                zeros.grow(&file, 200..4000, 4096).unwrap();
            }
        }
        file.read_at(&mut read, 0).unwrap();
        assert_eq!(read, [7; 5000]);
    }
}
