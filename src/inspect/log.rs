//! One log's file, read past any damage.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use crate::base::entry::{Entry, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::record;
use crate::env::fs::OpenFile;
use crate::wal::LogReader;

/// A `.wal` file.
pub struct LogFile {
    reader: LogReader,
    body: Vec<u8>,
}

/// One stretch of a log.
#[derive(Debug)]
pub enum LogItem<'a> {
    /// One commit.
    Batch {
        /// Where it lies in the file.
        extent: Range<u64>,
        /// Its writes, each with its keyspace's [id](super::Shape::id).
        writes: Vec<(u32, Entry<'a>)>,
    },
    /// Commits that were durable once, and cannot be read.
    Damaged {
        /// Where they lie in the file.
        extent: Range<u64>,
        /// The check that failed.
        error: Error,
    },
    /// The rest of the file, which holds no commit that was ever synced: it is unused
    /// room, or a write that a crash or a running writer has not finished.
    Tail(Range<u64>),
}

impl LogFile {
    /// Opens a log. Its header must be sound, since the records' checksums depend on it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        LogReader::new(OpenFile::open(path.as_ref())?).map(Self::new)
    }

    pub(super) fn new(reader: LogReader) -> Self {
        Self { reader, body: Vec::new() }
    }

    /// The store that wrote it.
    pub fn store_id(&self) -> u64 {
        self.reader.id.store_id
    }

    /// The next stretch, which borrows from the file.
    pub fn next_item(&mut self) -> Option<LogItem<'_>> {
        self.next_noting(&mut 0)
    }

    /// The same. For a commit, it sets `first_seq` to its first write's number, if the log has that.
    pub(super) fn next_noting(&mut self, first_seq: &mut SeqNo) -> Option<LogItem<'_>> {
        let (start, end) = (self.reader.offset, self.reader.end);
        if start >= end {
            return None;
        }
        match self.reader.next_record() {
            Ok(Some(record)) => {
                record.writes.clone_into(&mut self.body);
                *first_seq = record.first_seq.unwrap_or(0);
            }
            Ok(None) => {
                self.reader.offset = end;
                return Some(LogItem::Tail(start..end));
            }
            Err(error) => {
                let next = self.reader.first_record_from(start + 1).ok().flatten();
                self.reader.offset = next.map_or(end, |(offset, _)| offset);
                return Some(LogItem::Damaged { extent: start..self.reader.offset, error });
            }
        }
        let extent = start..self.reader.offset;
        let writes =
            record::writes(&self.body).map(|write| write.map(|it| (it.keyspace, it.entry)));
        Some(match writes.collect() {
            Ok(writes) => LogItem::Batch { extent, writes },
            Err(what) => LogItem::Damaged { extent, error: self.reader.corrupt(start, what) },
        })
    }
}

impl fmt::Debug for LogFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogFile").field("id", &self.reader.id).finish_non_exhaustive()
    }
}
