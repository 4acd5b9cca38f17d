//! Range reads: the keys of a span that are alive, in either direction.

use std::sync::Arc;

use bytes::Bytes;

use super::{MergingIterator, OwnWrites, RangeDeleteIter, View};
use crate::base::clock::Now;
use crate::base::direction::Direction::{self, Backward, Forward};
use crate::base::direction::Versions;
use crate::base::entry::{Entry, Kind, SeqNo};
use crate::base::error::Result;
use crate::base::keys::{Span, successor};
use crate::env::storage::Storage;
use crate::table::Purpose;
use crate::table::Sieve;
use crate::version::TreeVersion;
use crate::version::{Gap, Gaps, History};

/// A seek costs about as much as this many steps, so a scan looks for a jump no more often.
const STEPS_PER_JUMP: usize = 8;
/// Fewer dead keys than this in a row are not worth remembering as a gap.
const MIN_GAP: usize = 32;

/// All that decides what a scan returns. It keeps the tree's files from being deleted.
#[derive(Clone)]
pub(crate) struct ScanSpec {
    pub tree: Arc<TreeVersion>,
    pub read_seq: SeqNo,
    pub now: Now,
    pub own: Option<OwnWrites>,
    pub span: Span,
    pub sieve: Sieve,
    pub storage: Arc<Storage>,
}

impl ScanSpec {
    fn shared_gaps(&self) -> (&Gaps, History<'_>) {
        let TreeVersion { memtables, in_runs_through, gaps, .. } = &*self.tree;
        (
            gaps,
            History {
                memtables,
                floor: *in_runs_through,
                read_seq: self.read_seq,
                now: self.now.rank(),
            },
        )
    }

    fn own_gaps(&self) -> Option<(&Gaps, History<'_>)> {
        let OwnWrites { memtable, read_seq, gaps } = self.own.as_ref()?;
        Some((
            gaps,
            History {
                memtables: std::slice::from_ref(memtable),
                floor: 0,
                read_seq: *read_seq,
                now: (0, 0),
            },
        ))
    }
}

/// What a scan notes while it passes dead keys, so that it can remember them as a gap.
#[derive(Default)]
struct Passage {
    /// The bound at which it began, once that has been noted.
    from: Option<Option<Bytes>>,
    /// The bound from which a transaction's own writes had a part in it.
    own_from: Option<Option<Bytes>>,
    /// How many keys it has stepped over.
    dead: usize,
    has_jumped: bool,
}

/// After an error it must not be used again.
pub(crate) struct Scan {
    pub(super) spec: Arc<ScanSpec>,
    merge: MergingIterator,
    deletes: RangeDeleteIter,
    direction: Direction,
    is_on_key: bool,
    is_on_blob: bool,
}

impl Scan {
    pub fn new(spec: Arc<ScanSpec>) -> Result<Self> {
        let view = View { tree: &spec.tree, read_seq: spec.read_seq, own: spec.own.as_ref() };
        let mut merge = MergingIterator::new(view, &spec.span, Versions::Newest, Purpose::Query)?;
        if !spec.sieve.is_empty() {
            merge.push_down(&spec.sieve);
        }
        Ok(Self {
            deletes: RangeDeleteIter::new(view)?,
            merge,
            spec,
            direction: Forward,
            is_on_key: false,
            is_on_blob: false,
        })
    }

    #[inline(always)]
    pub fn current(&self) -> Option<Entry<'_>> {
        let (_, entry) = self.merge.current().filter(|_| self.is_on_key)?;
        Some(entry)
    }

    #[inline(always)]
    pub fn is_on_blob(&self) -> bool {
        self.is_on_blob
    }

    /// Goes to the nearest live key on one side of the gap before `bound`.
    pub fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        let span = &self.spec.clone().span;
        let bound = match (direction, bound) {
            (Forward, Some(bound)) if !span.starts_by(bound) => Some(&span.start[..]),
            (Backward, _) if bound.is_none_or(|bound| !span.ends_after(bound)) => {
                span.end.as_deref()
            }
            _ => bound,
        };
        self.direction = direction;
        let mut passage = Passage::default();
        self.jump_gaps(bound, true, &mut passage)?;
        if !self.may_stop() {
            self.pass_dead_keys(Passage {
                from: Some(bound.map(Bytes::copy_from_slice)),
                ..passage
            })?;
        }
        Ok(())
    }

    /// Goes to the next live key. From beyond one end, it comes back in or stays out.
    #[inline(always)]
    pub fn step(&mut self, direction: Direction) -> Result<()> {
        if direction != self.direction {
            return self.turn(direction);
        }
        if self.is_on_key {
            self.merge.step_key()?;
            if !self.may_stop() {
                self.pass_dead_keys(Passage::default())?;
            }
        }
        Ok(())
    }

    #[cold]
    fn turn(&mut self, direction: Direction) -> Result<()> {
        self.seek(self.bound_before_current().as_deref(), direction)
    }

    /// Whether the merge is on a live key or past the span. It notes which.
    #[inline(always)]
    fn may_stop(&mut self) -> bool {
        let span = &self.spec.span;
        let current = self.merge.current().filter(|(_, entry)| match self.direction {
            Forward => span.ends_after(entry.key),
            Backward => span.starts_by(entry.key),
        });
        self.is_on_key = current.is_some();
        self.is_on_blob = current.is_some_and(|(_, entry)| entry.kind == Kind::BlobRef);
        current.is_none_or(|(rank, entry)| {
            self.spec.now.is_live(&entry)
                && self.deletes.over(rank, &entry, SeqNo::MAX).is_none()
                && self.spec.sieve.passes(entry.key)
        })
    }

    /// Goes on to a live key, and remembers the way if it was long.
    #[inline(never)]
    fn pass_dead_keys(&mut self, mut passage: Passage) -> Result<()> {
        while !self.may_stop() {
            passage.dead += 1;
            if self.merge.current().is_some_and(|(rank, _)| rank == 0) && passage.own_from.is_none()
            {
                passage.own_from = Some(self.bound_before_current());
            }
            if passage.dead.is_multiple_of(STEPS_PER_JUMP) {
                let here = self.bound_before_current();
                passage.from.get_or_insert_with(|| here.clone());
                if self.jump_gaps(here.as_deref(), false, &mut passage)?
                    || self.jump_deleted_range()?
                {
                    continue;
                }
            }
            self.merge.step_key()?;
        }
        self.spec.storage.counters.local().dead_keys_skipped.add(passage.dead);
        let is_long = passage.dead >= if passage.has_jumped { STEPS_PER_JUMP } else { MIN_GAP };
        // Keys that a filter hides are not dead for other readers.
        if is_long && self.spec.sieve.is_empty() {
            self.remember(passage);
        }
        Ok(())
    }

    fn remember(&self, Passage { from, own_from, dead, .. }: Passage) {
        let (spec, to) = (&*self.spec, self.bound_before_current());
        let record = |(gaps, reader): (&Gaps, History), to: Option<Bytes>| {
            let (start, end) =
                if self.direction == Forward { (from.clone()?, to) } else { (to, from.clone()?) };
            let gap = Gap {
                span: Span { start: start?, end },
                read_seq: reader.read_seq,
                now: reader.now,
                dead,
            };
            gaps.record(gap, self.direction, reader, &spec.storage.budget);
            Some(())
        };
        // Keys that a transaction hides are not dead for other readers either.
        if spec.own.as_ref().is_none_or(|own| !own.memtable.has_range_deletes()) {
            record(spec.shared_gaps(), own_from.unwrap_or(to.clone()));
        }
        spec.own_gaps().and_then(|own| record(own, to));
    }

    /// The bound between what the scan has passed and where it is.
    pub(super) fn bound_before_current(&self) -> Option<Bytes> {
        match (self.current(), self.direction) {
            (Some(Entry { key, .. }), Forward) => Some(Bytes::copy_from_slice(key)),
            (Some(Entry { key, .. }), Backward) => Some(successor(key)),
            (None, Forward) => self.spec.span.end.clone(),
            (None, Backward) => Some(self.spec.span.start.clone()),
        }
    }

    /// Jumps the remembered gaps ahead of `bound`, and says whether there were any.
    /// Unless the merge `must_seek`, it is at the bound already.
    #[inline]
    fn jump_gaps(
        &mut self,
        bound: Option<&[u8]>,
        must_seek: bool,
        passage: &mut Passage,
    ) -> Result<bool> {
        let (spec, direction) = (&*self.spec, self.direction);
        let jump = |(gaps, reader): (&Gaps, History), bound| gaps.jump(bound, direction, reader);
        let own = spec.own_gaps().and_then(|gaps| jump(gaps, bound));
        let after_own = own.as_ref().map_or(bound, Option::as_deref);
        let shared = jump(spec.shared_gaps(), after_own);
        let after_all = shared.as_ref().map_or(after_own, Option::as_deref);
        let has_jumped = own.is_some() || shared.is_some();
        if own.is_some() && passage.own_from.is_none() {
            passage.own_from = Some(bound.map(Bytes::copy_from_slice));
        }
        passage.has_jumped |= has_jumped;
        if spec.own.is_none() && (must_seek || has_jumped) {
            self.merge.seek(after_all, direction)?;
        } else if spec.own.is_some() {
            if must_seek || own.is_some() {
                self.merge.seek(after_own, direction)?;
            }
            // The transaction may have written into a gap that is empty for everybody else.
            if shared.is_some() {
                self.merge.skip_below(0, after_all)?;
            }
        }
        Ok(has_jumped)
    }

    /// Jumps what a range tombstone hides of lower layers.
    fn jump_deleted_range(&mut self) -> Result<bool> {
        let Some((rank, entry)) = self.merge.current() else { return Ok(false) };
        let hiding = self.deletes.over(rank, &entry, SeqNo::MAX);
        hiding.map_or(Ok(false), |hiding| hiding.skip(&mut self.merge, rank, self.direction))
    }
}
