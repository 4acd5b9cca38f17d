//! What a test must know of the files, in both format versions, to get past their checksums.

use std::ops::Range;

pub const LOG_HEADER: usize = 32;
pub const LOG_RECORD_HEADER: usize = 16;
pub const FRAME_HEADER: usize = 8;
pub const FOOTER_TAIL: usize = 40;
pub const MANIFEST_HEADER: usize = 28;

pub fn u32_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

pub fn log_bodies(log: &[u8]) -> Vec<Range<usize>> {
    let body = |at: usize| at + LOG_RECORD_HEADER..at + LOG_RECORD_HEADER + u32_at(log, at + 4);
    let bodies = std::iter::successors(Some(body(LOG_HEADER)), |last| Some(body(last.end)));
    bodies.take_while(|body| !body.is_empty()).collect()
}

/// Where a table's footer lists its sections.
pub fn section_list(table: &[u8]) -> Range<usize> {
    if u32_at(table, table.len() - 16) == 1 {
        return table.len() - 108..table.len() - 36;
    }
    let end = table.len() - FOOTER_TAIL;
    end - 12 * u32_at(table, end)..end
}

pub fn manifest_edits(manifest: &[u8]) -> Vec<Range<usize>> {
    if u32_at(manifest, 8) == 1 {
        return std::iter::once(12..manifest.len()).collect();
    }
    let record = |at: usize| (at < manifest.len()).then(|| at..at + u32_at(manifest, at));
    let records = std::iter::successors(record(MANIFEST_HEADER), |last| record(last.end));
    records.map(|record| record.start + 12..record.end).collect()
}

pub fn table_frames(table: &[u8]) -> Vec<Range<usize>> {
    let frame = |at: usize| {
        (at < section_list(table).start).then(|| at..at + FRAME_HEADER + u32_at(table, at + 4) / 2)
    };
    std::iter::successors(frame(0), |last| frame(last.end)).collect()
}
