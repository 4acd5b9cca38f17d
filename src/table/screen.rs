//! Asks a table's filters whether a scan can leave the table out.
//!
//! They know of every key that has an entry, tombstones included. Range tombstones are kept apart,
//! and a scan applies those of every run, whichever tables it reads.

use super::filter::range::{InRange, RangePage};
use super::footer::Section;
use super::{Purpose, Table};
use crate::base::error::Result;
use crate::base::keys::Span;

/// What a table's filters say of a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Screened {
    PrefixFilterSaidNo,
    RangeFilterSaidNo,
    Passed,
    /// No filter of the table can speak for such a span.
    NotAsked,
}

impl Table {
    /// Whether a filter says that no key of `span` is here. It counts the skip.
    #[inline]
    pub fn lacks(&self, span: &Span, purpose: Purpose) -> Result<bool> {
        let counts = || self.storage().counters.local();
        match self.screen(span, purpose)? {
            Screened::PrefixFilterSaidNo => counts().prefix_filter_skips.add(1),
            Screened::RangeFilterSaidNo => counts().range_filter_skips.add(1),
            Screened::Passed | Screened::NotAsked => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub fn screen(&self, span: &Span, purpose: Purpose) -> Result<Screened> {
        let mut screened = Screened::NotAsked;
        let prefix_len = self.meta.stats.prefix_len as usize;
        if let Some(prefix) = (prefix_len > 0).then(|| span.common_prefix(prefix_len)).flatten() {
            screened = if self.may_have_prefix(prefix)? {
                Screened::Passed
            } else {
                Screened::PrefixFilterSaidNo
            };
            if screened != Screened::Passed || span.start.len() == prefix_len {
                return Ok(screened);
            }
        }
        // A span that reaches past either end of the table holds the key at that end. Not asking
        // about those keeps the filter out of memory in a store that only makes long scans.
        let is_inside = |end: &&[u8]| {
            !span.starts_by(&self.span().start)
                && self.span().ends_after(end)
                && *span.start < **end
        };
        let end = span.end.as_deref().filter(|_| purpose == Purpose::Query).filter(is_inside);
        let Some(end) = end else { return Ok(screened) };
        Ok(match self.may_have_between(&span.start, end, purpose)? {
            Some(true) => Screened::Passed,
            Some(false) => Screened::RangeFilterSaidNo,
            None => screened,
        })
    }

    /// Whether the range filter, if there is one, passes the keys from `start` up to `end`.
    #[inline]
    pub fn may_have_between(
        &self,
        start: &[u8],
        end: &[u8],
        purpose: Purpose,
    ) -> Result<Option<bool>> {
        let layout = self.layout()?;
        let pages = layout.directory.pages(Section::RangeFilter);
        if pages == 0 {
            return Ok(None);
        }
        for page in layout.directory.page_for(start).unwrap_or(pages)..pages {
            let ask = |bytes: &[u8]| RangePage::new(bytes).ask(start, end);
            match self.page(layout, (Section::RangeFilter, page), purpose, ask)? {
                Some(InRange::AskTheNextPage) => {}
                Some(answer) => return Ok(Some(answer == InRange::Perhaps)),
                None => {
                    let offset = layout.footer.extent(Section::RangeFilter).start;
                    return Err(self.corrupt(offset, "a range filter makes no sense"));
                }
            }
        }
        Ok(Some(false))
    }
}
