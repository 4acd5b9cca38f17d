//! Snapshots, transactions, iterators and cursors, each beside what the model says that it sees.

use sievedb::{Bytes, Db, Error, Keyspace, Result, Snapshot, Transaction};

use super::model::{self, Answer, Row, Rows, State};
use super::ops::{Bounds, EVERYTHING, KEYSPACES, Move, Read, Space, Span, Walk, Write, overlap};

pub type Keyspaces = [Option<Keyspace>; KEYSPACES.len()];

pub fn keyspaces(db: &Db) -> Result<Keyspaces> {
    let mut keyspaces = Keyspaces::default();
    for name in db.keyspace_names()? {
        let space = KEYSPACES.iter().position(|known| *known == name).expect("a keyspace of ours");
        keyspaces[space] = Some(db.keyspace(&name)?);
    }
    Ok(keyspaces)
}

/// The three things that have every read method.
#[derive(Clone, Copy)]
pub enum Via<'a> {
    Keyspace,
    Snapshot(&'a Snapshot),
    Transaction(&'a Transaction),
}

macro_rules! call {
    ($reader:expr, $method:ident($($argument:expr)?)) => {
        match $reader.via {
            Via::Keyspace => $reader.keyspace.$method($($argument)?),
            Via::Snapshot(snapshot) => snapshot.$method($reader.keyspace, $($argument)?),
            Via::Transaction(tx) => tx.$method($reader.keyspace, $($argument)?),
        }
    };
}

/// One keyspace, as one reader sees it and should see it.
pub struct Reader<'a> {
    pub via: Via<'a>,
    pub keyspace: &'a Keyspace,
    pub expected: Rows,
}

impl Reader<'_> {
    pub fn check(self, read: &Read) -> Result<()> {
        let row = |key: &Bytes, value: Option<Bytes>| Some((key.clone(), value?));
        let found: Answer = match read {
            Read::Get(key) => vec![row(key, call!(self, get(key))?)],
            Read::ContainsKey(key) => {
                vec![row(key, call!(self, contains_key(key))?.then(Bytes::new))]
            }
            Read::GetMany(keys) => {
                let values = call!(self, get_many(keys))?;
                assert_eq!(values.len(), keys.len());
                keys.iter().zip(values).map(|(key, value)| row(key, value)).collect()
            }
            Read::Scan(span, walk) => return self.iter(span).advance(*walk),
            Read::Roam(span, moves) => {
                let mut cursor = self.cursor(Some(span));
                return moves.iter().try_for_each(|step| cursor.go(step));
            }
        };
        assert_eq!(found, self.expected.answer(read));
        Ok(())
    }

    pub fn iter(self, span: &Span) -> Iter {
        let real = match span {
            Span::Range(bounds) if *bounds == EVERYTHING => call!(self, iter()),
            Span::Range(bounds) => call!(self, range(bounds.clone())),
            Span::Prefix(prefix) => call!(self, prefix(prefix)),
        };
        Iter { real, expected: self.expected.within(span.bounds()) }
    }

    pub fn cursor(self, span: Option<&Span>) -> Cursor {
        let (real, rows) =
            match span.map(|span| Self { expected: self.expected.clone(), ..self }.iter(span)) {
                Some(iter) => (iter.real.into_cursor(), iter.expected),
                None => (call!(self, cursor()), self.expected),
            };
        Cursor { real, expected: model::Cursor::new(rows) }
    }
}

pub struct Iter {
    real: sievedb::Iter,
    expected: Rows,
}

impl Iter {
    pub fn advance(&mut self, walk: Walk) -> Result<()> {
        let mut steps_past_the_end = 0;
        for backwards in walk.backwards() {
            let found = if backwards { self.real.next_back() } else { self.real.next() };
            let found: Option<Row> = found.transpose().inspect_err(|_| {
                assert!(self.real.next().is_none(), "a row after an error");
                assert!(self.real.next_back().is_none(), "a row after an error");
            })?;
            assert_eq!(found, self.expected.take(backwards), "backwards: {backwards}");
            steps_past_the_end += usize::from(found.is_none());
            if steps_past_the_end == 3 {
                break;
            }
        }
        Ok(())
    }
}

pub struct Cursor {
    real: sievedb::Cursor,
    expected: model::Cursor,
}

impl Cursor {
    pub fn go(&mut self, step: &Move) -> Result<()> {
        let found = match step {
            Move::First => self.real.first(),
            Move::Last => self.real.last(),
            Move::Seek(key) => self.real.seek(key),
            Move::SeekBack(key) => self.real.seek_back(key),
            Move::Next => self.real.next(),
            Move::Prev => self.real.prev(),
        }?;
        let found = found.map(|(key, value)| (key.to_vec().into(), value.to_vec().into()));
        assert_eq!(found, self.expected.go(step), "{step:?}");
        Ok(())
    }
}

/// Something that sees the store as it was when it was made.
pub struct Frozen<T> {
    pub real: T,
    pub keyspaces: Keyspaces,
    pub state: State,
    pub now: u64,
}

impl<T> Frozen<T> {
    pub fn reader<'a>(&'a self, space: Space, via: Via<'a>) -> Option<Reader<'a>> {
        let keyspace = self.keyspaces[space].as_ref()?;
        Some(Reader { via, keyspace, expected: self.state.rows(space, self.now) })
    }
}

/// What a transaction has done, and what others did meanwhile.
#[derive(Default)]
pub struct Script {
    steps: Vec<Step>,
    read: Vec<(Space, Bounds)>,
    written_by_others: Vec<(Space, Bounds)>,
}

enum Step {
    Read(Space, Read, Answer),
    Write(Write),
}

impl Script {
    pub fn note_read(&mut self, space: Space, read: &Read, rows: Rows) {
        self.read.extend(read.footprint().into_iter().map(|bounds| (space, bounds)));
        self.steps.push(Step::Read(space, read.clone(), rows.answer(read)));
    }

    /// An iterator or cursor may go anywhere in its span.
    pub fn note_span(&mut self, space: Space, bounds: Bounds) {
        self.read.push((space, bounds));
    }

    pub fn note_write(&mut self, write: &Write) {
        self.steps.push(Step::Write(write.clone()));
    }

    pub fn note_other(&mut self, space: Space, bounds: Bounds) {
        self.written_by_others.push((space, bounds));
    }

    pub fn writes(&self) -> Vec<Write> {
        let write =
            |step: &Step| if let Step::Write(write) = step { Some(write.clone()) } else { None };
        self.steps.iter().filter_map(write).collect()
    }

    /// A commit must be serializable, and a conflict must have a cause.
    pub fn judge(&self, outcome: &Result<()>, mut state: State, now: u64) {
        if let Err(Error::Conflict) = outcome {
            let touched = |(space, read): &(Space, Bounds)| {
                self.written_by_others
                    .iter()
                    .any(|other| other.0 == *space && overlap(read, &other.1))
            };
            assert!(self.read.iter().any(touched), "a conflict, though nobody wrote what was read");
        }
        // One that only reads takes its place in the order where it began.
        if outcome.is_err() || self.writes().iter().all(|write| write.change.is_void()) {
            return;
        }
        for step in &self.steps {
            match step {
                Step::Write(write) => state.write(write, now),
                Step::Read(space, read, answer) => {
                    let fresh = state.rows(*space, now).answer(read);
                    assert_eq!(fresh, *answer, "a transaction committed on a stale {read:?}");
                }
            }
        }
    }
}
