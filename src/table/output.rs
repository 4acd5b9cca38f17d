//! A table's file while it is being written, a frame at a time.

use std::sync::Arc;

use super::Table;
use super::footer::{Footer, Section, fold_checksum};
use super::properties::{Properties, TableMeta};
use crate::error::Result;
use crate::frame::Framer;
use crate::fs::{Name, OpenFile};
use crate::options::Compression;
use crate::storage::{Storage, TableFile};

pub(super) struct Output {
    // Declared first, so that it is closed before an unfinished table is discarded.
    open: OpenFile,
    file: TableFile,
    framer: Framer,
    buffer: Vec<u8>,
    written: u64,
    footer: Footer,
}

impl Output {
    pub fn create(storage: &Arc<Storage>) -> Result<Self> {
        let number = storage.take_number();
        Ok(Self {
            open: storage.dir.create(Name::Table(number))?,
            file: TableFile::new(storage, number, false),
            framer: Framer::default(),
            buffer: Vec::new(),
            written: 0,
            footer: Footer { store_id: storage.store_id, number, ..Footer::default() },
        })
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Returns the frame's length.
    pub fn frame(&mut self, raw: &[u8], compression: Compression) -> Result<u64> {
        let offset = self.offset();
        let crc = self.framer.append(raw, compression, offset, &mut self.buffer);
        self.footer.contents_crc = fold_checksum(self.footer.contents_crc, crc);
        if self.buffer.len() >= (self.file.storage.memory.budget >> 9).clamp(16 << 10, 256 << 10) {
            self.drain()?;
        }
        Ok(self.offset() - offset)
    }

    fn drain(&mut self) -> Result<()> {
        self.open.write_at(&self.buffer, self.written)?;
        self.file.storage.counters.local().table_bytes_written.add(self.buffer.len());
        self.written = self.offset();
        self.buffer.clear();
        Ok(())
    }

    pub fn end(&mut self, section: Section) {
        self.footer.ends[section as usize] = self.offset();
    }

    /// Writes a paged section, and returns its pages' lengths.
    pub fn pages<'a>(
        &mut self,
        section: Section,
        pages: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Vec<u64>> {
        let lens = pages.map(|page| self.frame(page, Compression::None)).collect();
        self.end(section);
        lens
    }

    /// Writes a section of one frame, or of none if it is empty.
    pub fn whole(&mut self, section: Section, raw: &[u8]) -> Result<()> {
        if !raw.is_empty() {
            self.frame(raw, Compression::Lz4)?;
        }
        self.end(section);
        Ok(())
    }

    pub fn finish(mut self, properties: Properties) -> Result<Table> {
        self.buffer.extend(self.footer.encode());
        self.drain()?;
        self.open.sync()?;
        self.file.storage.counters.local().blocks_written.add(properties.blocks as usize);
        let meta = TableMeta::describe(&self.footer, properties.census);
        Ok(Table::new(meta, self.file))
    }
}
