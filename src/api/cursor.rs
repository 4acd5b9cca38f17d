//! A position in a keyspace that can be moved at will.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::Expiry;
use super::store::OpenStore;
use crate::base::direction::Direction::{self, Backward, Forward};
use crate::base::entry::{Kind, MAX_KEY_LEN};
use crate::base::error::{Error, Result};
use crate::base::keys::{Span, successor};
use crate::engine::KeyspaceState;
use crate::read::{LargeValueReader, Scan, ScanSpec};

static PAST_EVERY_KEY: &[u8] = &[0xff; MAX_KEY_LEN + 1];

/// The spans that a transaction's cursors have looked at, empty stretches included.
pub(super) type Scanned = Arc<Mutex<Vec<(Arc<KeyspaceState>, Span)>>>;

/// A cursor over a snapshot of a keyspace. It lends keys and values instead of copying
/// them, which makes it the fastest way to scan.
///
/// Each move returns the entry it arrives at, or `None` beyond either end. From there,
/// a move the other way comes back in. After an error, every move repeats that error.
///
/// ```
/// # let db = sievedb::Db::temporary()?;
/// for name in ["ada", "bo", "cy"] {
///     db.insert(name, "")?;
/// }
/// let mut cursor = db.cursor();
/// assert_eq!(cursor.seek("b")?.unwrap().0, b"bo");
/// assert_eq!(cursor.prev()?.unwrap().0, b"ada");
/// assert!(cursor.prev()?.is_none());
/// # Ok::<(), sievedb::Error>(())
/// ```
pub struct Cursor {
    spec: Result<Arc<ScanSpec>>,
    /// Made by the first move.
    scan: Option<Scan>,
    /// The current value, if it has been read from a blob file.
    pub(super) large_values: LargeValueReader,
    pub(super) wants_values: bool,
    tracking: Option<ReadTracking>,
    store: Arc<OpenStore>,
}

#[derive(Clone)]
struct ReadTracking {
    scanned: Scanned,
    keyspace: Arc<KeyspaceState>,
    /// The span that the latest seek began.
    current: usize,
}

type Moved<'a> = Result<Option<(&'a [u8], &'a [u8])>>;

impl Cursor {
    pub(super) fn new(store: &Arc<OpenStore>, spec: Result<ScanSpec>) -> Self {
        Self {
            spec: spec.map(Arc::new),
            scan: None,
            large_values: LargeValueReader::default(),
            wants_values: true,
            tracking: None,
            store: store.clone(),
        }
    }

    pub(super) fn tracked(self, scanned: Scanned, keyspace: &Arc<KeyspaceState>) -> Self {
        Self {
            tracking: Some(ReadTracking { scanned, keyspace: keyspace.clone(), current: 0 }),
            ..self
        }
    }

    /// A new cursor over the same entries.
    pub(super) fn fork(&self) -> Self {
        let (spec, tracking) = (self.spec.clone(), self.tracking.clone());
        Self {
            spec,
            scan: None,
            large_values: LargeValueReader::default(),
            wants_values: self.wants_values,
            tracking,
            store: self.store.clone(),
        }
    }

    /// For a cursor that has not moved yet.
    pub(super) fn narrowed(mut self, narrow: impl FnOnce(&mut ScanSpec)) -> Self {
        if let Ok(spec) = &mut self.spec {
            narrow(Arc::make_mut(spec));
        }
        self
    }

    /// Goes to the first entry.
    ///
    /// # Errors
    /// Any [error of a read](crate#errors).
    pub fn first(&mut self) -> Moved<'_> {
        self.place(Some(&[]), Forward)
    }

    /// Goes to the last entry.
    ///
    /// # Errors
    /// Any [error of a read](crate#errors).
    pub fn last(&mut self) -> Moved<'_> {
        self.place(None, Backward)
    }

    /// Goes to the first entry whose key is `key` or above.
    ///
    /// # Errors
    /// Any [error of a read](crate#errors).
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Moved<'_> {
        self.place(Some(key.as_ref()), Forward)
    }

    /// Goes to the last entry whose key is `key` or below.
    ///
    /// # Errors
    /// Any [error of a read](crate#errors).
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) -> Moved<'_> {
        self.place(Some(&successor(key.as_ref())), Backward)
    }

    /// Goes to the next entry or, as the first move, to the first.
    ///
    /// # Errors
    /// Any [error of a read](crate#errors).
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an Iterator cannot lend")]
    pub fn next(&mut self) -> Moved<'_> {
        if self.scan.is_none() { self.first() } else { self.step(Forward) }
    }

    /// Goes to the entry before or, as the first move, to the last.
    ///
    /// # Errors
    /// Any [error of a read](crate#errors).
    #[inline]
    pub fn prev(&mut self) -> Moved<'_> {
        if self.scan.is_none() { self.last() } else { self.step(Backward) }
    }

    /// The entry that the latest move arrived at.
    #[inline]
    pub fn current(&self) -> Option<(&[u8], &[u8])> {
        let entry = self.scan.as_ref()?.current()?;
        Some((
            entry.key,
            if entry.kind == Kind::BlobRef { &self.large_values.value } else { entry.value },
        ))
    }

    /// When the [current](Self::current) entry expires.
    pub fn expiry(&self) -> Option<Expiry> {
        self.scan.as_ref()?.current().map(|entry| Expiry::from_millis(entry.expires))
    }

    fn place(&mut self, bound: Option<&[u8]>, direction: Direction) -> Moved<'_> {
        self.try_place(bound, direction).map_err(|error| self.fail(error))?;
        self.arrive(direction)
    }

    fn try_place(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        let spec = self.spec.as_ref().map_err(Clone::clone)?;
        self.store.engine.health().check_open()?;
        self.large_values = LargeValueReader::default();
        if let Some(tracking) = &mut self.tracking {
            // An empty span at the bound, which grows as the cursor moves.
            let mut scanned = tracking.scanned.lock();
            tracking.current = scanned.len();
            let end = bound.map(Bytes::copy_from_slice);
            let start = end.clone().unwrap_or(Bytes::from_static(PAST_EVERY_KEY));
            scanned.push((tracking.keyspace.clone(), Span { start, end }));
        }
        match &mut self.scan {
            Some(scan) => scan.seek(bound, direction),
            None => self.scan.insert(Scan::new(spec.clone())?).seek(bound, direction),
        }
    }

    #[inline]
    fn step(&mut self, direction: Direction) -> Moved<'_> {
        self.try_step(direction).map_err(|error| self.fail(error))?;
        self.arrive(direction)
    }

    /// Not inline, or every module that scans would compile the whole merge again.
    fn try_step(&mut self, direction: Direction) -> Result<()> {
        self.store.engine.health().check_open()?;
        self.scan.as_mut().map_or(Ok(()), |scan| scan.step(direction))
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        (self.spec, self.scan) = (Err(error.clone()), None);
        error
    }

    #[inline(always)]
    fn arrive(&mut self, direction: Direction) -> Moved<'_> {
        if self.tracking.is_some() {
            self.note_progress(direction);
        }
        if let Some(scan) = self.scan.as_ref().filter(|it| it.is_on_blob() && self.wants_values) {
            self.large_values.load(scan, direction).map_err(|error| self.fail(error))?;
        }
        Ok(self.current())
    }

    #[inline(never)]
    fn note_progress(&self, direction: Direction) {
        let (Some(tracking), Ok(spec)) = (&self.tracking, &self.spec) else { return };
        let seen = &mut tracking.scanned.lock()[tracking.current].1;
        let reached = match (self.current(), direction) {
            (Some((key, _)), _) => Span::of(&(key..=key)),
            (None, Forward) => Span { start: seen.start.clone(), end: None },
            (None, Backward) => Span { start: Bytes::new(), end: seen.end.clone() },
        };
        *seen = seen.hull(&reached).intersection(&spec.span);
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor")
            .field("key", &self.current().map(|entry| entry.0))
            .finish_non_exhaustive()
    }
}
