//! Applies operations to a store and to the model. A wrong answer is a panic; an error from the
//! store is returned, since some tests provoke them.

use std::ops::Bound::Included;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sievedb::testing::SimFs;
use sievedb::{
    Batch, Bytes, Db, Durability, Error, Expiry, Keyspace, Result, Snapshot, Transaction,
};

use super::config::{Clock, Config, STORE};
use super::mirror::Mirror;
use super::model::{Commit, Contents, History, State, assert_same, contents};
use super::ops::*;
use super::readers::{Cursor, Frozen, Iter, Keyspaces, Reader, Script, Via, keyspaces};
use crate::support::{block_on, rows};

pub struct Driver {
    pub disk: SimFs,
    pub config: Config,
    pub clock: Clock,
    pub history: History,
    pub checkpoints: Vec<Checkpoint>,
    /// Called on each disk that replaces one that crashed.
    prepare: Arc<dyn Fn(&SimFs)>,
    handles: Handles,
}

#[derive(Clone)]
pub struct Checkpoint {
    pub path: String,
    pub state: State,
    pub finished: bool,
    is_checkable: bool,
}

/// Everything that keeps the store open.
#[derive(Default)]
struct Handles {
    db: Option<Db>,
    keyspaces: Keyspaces,
    read_only: Option<Frozen<Db>>,
    mirror: Option<Mirror>,
    snapshots: [Option<Frozen<Snapshot>>; SLOTS],
    transactions: [Option<(Frozen<Transaction>, Script)>; SLOTS],
    iters: [Option<Iter>; SLOTS],
    cursors: [Option<Cursor>; SLOTS],
}

/// Batches and transactions take writes through methods of the same names.
macro_rules! stage {
    ($target:expr, $keyspace:expr, $change:expr) => {
        match $change {
            Change::Insert(key, value) => $target.insert($keyspace, key, value),
            Change::InsertFor { key, value, seconds } => {
                $target.insert_with_ttl($keyspace, key, value, Duration::from_secs(*seconds));
            }
            Change::Replace(..) => unreachable!("it is never generated"),
            Change::Prepend(key, prefix) => {
                let prefix = prefix.clone();
                $target.update($keyspace, key, move |old| Some(prepended(&prefix, old)));
            }
            Change::Remove(key) => $target.remove($keyspace, key),
            Change::RemoveRange(bounds) => $target.remove_range($keyspace, bounds.clone()),
        }
    };
}

impl Driver {
    /// A driver with an empty disk, and no store open yet.
    pub fn new(config: Config, prepare: impl Fn(&SimFs) + 'static) -> Self {
        let disk = SimFs::new(0);
        prepare(&disk);
        Self {
            disk,
            config,
            clock: Clock::default(),
            history: History::new(),
            checkpoints: Vec::new(),
            prepare: Arc::new(prepare),
            handles: Handles::default(),
        }
    }

    pub fn db(&self) -> Option<&Db> {
        self.handles.db.as_ref()
    }

    pub fn open_at(&self, disk: &SimFs, path: &str, read_only: bool) -> Result<Db> {
        self.clock.install(self.config.builder_on(disk, path)).read_only(read_only).open()
    }

    /// Opens the store and holds it to the prefix rule. What it shows is durable from then on.
    pub fn open(&mut self) -> Result<()> {
        let db = self.open_at(&self.disk, STORE, false)?;
        self.history.rewind_to(&contents(&db)?, self.clock.now());
        self.history.mark_durable();
        self.handles.keyspaces = keyspaces(&db)?;
        self.handles.db = Some(db);
        Ok(())
    }

    pub fn drop_handles(&mut self) {
        self.handles = Handles::default();
    }

    pub fn expected(&self) -> Contents {
        self.history.current.contents(self.clock.now())
    }

    pub fn check_everything(&self) -> Result<()> {
        assert_same(&contents(self.db().expect("it is open"))?, &self.expected());
        Ok(())
    }

    /// A checkpoint is whole. Until it has been acknowledged, it may be no store at all.
    pub fn check_last_checkpoint(&self, disk: &SimFs) {
        let Some(checkpoint) = self.checkpoints.last().filter(|it| it.is_checkable) else { return };
        let has_manifest = disk.files().contains_key(&Path::new(&checkpoint.path).join("MANIFEST"));
        let builder = self.clock.install(self.config.builder_on(disk, &checkpoint.path));
        match builder.create(false).open() {
            Ok(db) => {
                assert_same(&contents(&db).unwrap(), &checkpoint.state.contents(self.clock.now()))
            }
            Err(_) if !checkpoint.finished && !has_manifest => {}
            Err(error) => panic!("the checkpoint does not open: {error}"),
        }
    }

    pub fn apply(&mut self, op: &Op) -> Result<()> {
        self.history.hold_to_promises();
        match op {
            Op::Write(Write { space, .. })
            | Op::Update(space, ..)
            | Op::CompareAndSwap { space, .. }
            | Op::Contend(space, ..)
            | Op::Ingest(space, _)
            | Op::Rename(space)
            | Op::CompactRange(space, _)
            | Op::ClearKeyspace(space)
            | Op::DropKeyspace(space) => match self.handles.keyspaces[*space].clone() {
                Some(keyspace) => self.write(op, *space, &keyspace),
                None => Ok(()),
            },
            Op::Restart(exit, config) => self.restart(*exit, *config),
            Op::Upgrade => self.upgrade(),
            Op::SetClockBack { seconds, while_closed } => {
                self.set_clock_back(*seconds, *while_closed)
            }
            _ => self.apply_to_store(op),
        }
    }

    fn write(&mut self, op: &Op, space: Space, keyspace: &Keyspace) -> Result<()> {
        let db = self.db().expect("it is open").clone();
        let stored = |key| self.history.current.rows(space, self.clock.now()).get(key);
        let set = |key: &Bytes, value: Option<Bytes>| match value {
            Some(value) => Change::Replace(key.clone(), value),
            None => Change::Remove(key.clone()),
        };
        let (change, result) = match op {
            Op::Write(Write { change, .. }) => (
                change.clone(),
                match change {
                    Change::Insert(key, value) => keyspace.insert(key, value),
                    Change::InsertFor { key, value, seconds } => {
                        keyspace.insert_with_ttl(key, value, Duration::from_secs(*seconds))
                    }
                    Change::Replace(..) | Change::Prepend(..) => {
                        unreachable!("it is never generated")
                    }
                    Change::Remove(key) => keyspace.remove(key),
                    Change::RemoveRange(bounds) => keyspace.remove_range(bounds.clone()),
                },
            ),
            Op::Update(_, key, suffix) => {
                let append = |old: Option<&[u8]>| Some(prepended(suffix.as_deref()?, old));
                let new = append(stored(key).as_deref());
                let result = keyspace.update(key, append).map(|returned| assert_eq!(returned, new));
                (set(key, new), result)
            }
            Op::CompareAndSwap { key, guess_right, new, .. } => {
                let stored = stored(key);
                let wrong = if stored.is_some() { None } else { Some(Bytes::new()) };
                let guess = if *guess_right { stored } else { wrong };
                let swapped = keyspace.compare_and_swap(key, guess.as_deref(), new.as_deref());
                let result = swapped.map(|swapped| assert_eq!(swapped, *guess_right));
                if !guess_right {
                    return result;
                }
                (set(key, new.clone()), result)
            }
            Op::ClearKeyspace(_) => {
                (Change::RemoveRange(EVERYTHING), db.clear_keyspace(KEYSPACES[space]))
            }
            Op::Contend(_, key, threads) => return self.contend(space, keyspace, key, *threads),
            Op::Ingest(_, rows) => {
                return self.record_ingest(&[space], rows, keyspace.ingest(rows.iter().cloned()));
            }
            Op::CompactRange(_, bounds) => return keyspace.compact_range(bounds.clone()),
            Op::Rename(_) => {
                db.rename_keyspace(KEYSPACES[space], "renamed")?;
                assert!(db.existing_keyspace(KEYSPACES[space]).is_err());
                return db.rename_keyspace("renamed", KEYSPACES[space]);
            }
            Op::DropKeyspace(_) => {
                let result = db.drop_keyspace(KEYSPACES[space]);
                if result.is_ok() {
                    self.handles.keyspaces[space] = None;
                    self.handles.transactions = Default::default();
                    for snapshot in self.handles.snapshots.iter_mut().flatten() {
                        snapshot.keyspaces[space] = None;
                    }
                }
                return self.record(Commit::Drop(space), true, result);
            }
            _ => unreachable!("{op:?} is not a write to one keyspace"),
        };
        self.commit(vec![Write { space, change }], None, result)
    }

    fn record_ingest(
        &mut self,
        spaces: &[Space],
        rows: &[(Bytes, Bytes)],
        result: Result<()>,
    ) -> Result<()> {
        let mut writes = Vec::new();
        for &space in spaces {
            if let Some((first, last)) = rows.first().zip(rows.last()) {
                self.tell_transactions(
                    space,
                    &(Included(first.0.clone()), Included(last.0.clone())),
                );
            }
            let insert = |(key, value)| Write { space, change: Change::Insert(key, value) };
            writes.extend(rows.iter().cloned().map(insert));
        }
        self.commit(writes, Some(Durability::Synced), result)
    }

    /// Every addition must get through, and count once.
    fn contend(
        &mut self,
        space: Space,
        keyspace: &Keyspace,
        key: &Bytes,
        threads: u64,
    ) -> Result<()> {
        const ROUNDS: u64 = 8;
        let db = self.db().expect("it is open");
        let one_more = |old: &[u8]| (u64::from_be_bytes(old.try_into().unwrap()) + 1).to_be_bytes();
        let add = |round: u64| match round % 2 {
            0 => keyspace.update(key, |old| old.map(one_more)).map(drop),
            _ => db.transaction(|tx| {
                let old = tx.get(keyspace, key)?.unwrap();
                std::thread::yield_now();
                tx.insert(keyspace, key, one_more(&old));
                Ok(())
            }),
        };
        keyspace.insert(key, 0u64.to_be_bytes())?;
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| (0..ROUNDS).try_for_each(add).unwrap());
            }
        });
        (0..=threads * ROUNDS).try_for_each(|count| {
            let change = Change::Insert(key.clone(), count.to_be_bytes().to_vec().into());
            self.commit(vec![Write { space, change }], None, Ok(()))
        })
    }

    fn set_clock_back(&mut self, seconds: u64, while_closed: bool) -> Result<()> {
        let db = self.db().expect("it is open").clone();
        // Either of these shows the store the clock, and makes that durable.
        let result = if while_closed { db.close() } else { db.sync() };
        self.record(Commit::ClockPeak(self.clock.now()), true, result)?;
        self.history.hold_to_promises();
        self.clock.set_back(seconds);
        // These have seen other readings than the store has.
        self.checkpoints.iter_mut().for_each(|it| it.is_checkable = false);
        (self.handles.read_only, self.handles.transactions, self.handles.mirror) =
            Default::default();
        if while_closed { self.restart(Exit::Close, self.config) } else { Ok(()) }
    }

    fn tell_transactions(&mut self, space: Space, bounds: &Bounds) {
        for (_, script) in self.handles.transactions.iter_mut().flatten() {
            script.note_other(space, bounds.clone());
        }
    }

    fn commit(
        &mut self,
        writes: Vec<Write>,
        mode: Option<Durability>,
        result: Result<()>,
    ) -> Result<()> {
        self.commit_at(self.clock.now(), writes, mode, result)
    }

    fn commit_at(
        &mut self,
        now: u64,
        writes: Vec<Write>,
        mode: Option<Durability>,
        result: Result<()>,
    ) -> Result<()> {
        writes.iter().for_each(|write| self.tell_transactions(write.space, &write.change.bounds()));
        let synced = mode.unwrap_or(self.config.durability) == Durability::Synced;
        let has_effect = writes.iter().any(|write| !write.change.is_void());
        self.record(Commit::Writes { now, writes }, synced && has_effect, result)
    }

    fn record(&mut self, commit: Commit, durable: bool, result: Result<()>) -> Result<()> {
        self.history.record(commit, result.is_ok());
        if durable { self.synced_by(result) } else { result }
    }

    fn synced_by(&mut self, result: Result<()>) -> Result<()> {
        result.map(|()| self.history.mark_durable())
    }

    fn freeze<T>(&self, real: T) -> Frozen<T> {
        let (keyspaces, state) = (self.handles.keyspaces.clone(), self.history.current.clone());
        Frozen { real, keyspaces, state, now: self.clock.now() }
    }

    fn reader(&self, source: Source, space: Space) -> Option<Reader<'_>> {
        let handles = &self.handles;
        let latest = |keyspaces: &'_ Keyspaces, state: &State| {
            keyspaces[space].is_some().then(|| state.rows(space, self.clock.now()))
        };
        match source {
            Source::Live => {
                let expected = latest(&handles.keyspaces, &self.history.current)?;
                Some(Reader {
                    via: Via::Keyspace,
                    keyspace: handles.keyspaces[space].as_ref()?,
                    expected,
                })
            }
            // It sees no later writes, but its keys go on expiring.
            Source::ReadOnly => {
                let frozen = handles.read_only.as_ref()?;
                let expected = latest(&frozen.keyspaces, &frozen.state)?;
                Some(Reader { expected, ..frozen.reader(space, Via::Keyspace)? })
            }
            Source::Snapshot(slot) => {
                let frozen = handles.snapshots[slot].as_ref()?;
                frozen.reader(space, Via::Snapshot(&frozen.real))
            }
            Source::Transaction(slot) => {
                let (frozen, _) = handles.transactions[slot].as_ref()?;
                frozen.reader(space, Via::Transaction(&frozen.real))
            }
        }
    }

    /// A batch of the writes whose keyspaces exist, and those writes.
    fn batch(&self, writes: &[Write]) -> (Batch, Vec<Write>) {
        let (mut batch, mut staged) = (self.db().expect("it is open").batch(), Vec::new());
        for write in writes {
            let Some(keyspace) = &self.handles.keyspaces[write.space] else { continue };
            stage!(batch, keyspace, &write.change);
            staged.push(write.clone());
        }
        (batch, staged)
    }

    fn script(&mut self, source: Source) -> Option<&mut Script> {
        let Source::Transaction(slot) = source else { return None };
        self.handles.transactions[slot].as_mut().map(|(_, script)| script)
    }

    fn apply_to_store(&mut self, op: &Op) -> Result<()> {
        let db = self.db().expect("it is open").clone();
        match *op {
            Op::Batch(ref writes, mode) => {
                let (batch, staged) = self.batch(writes);
                let result = match mode {
                    Some(mode) => batch.commit_with(mode),
                    None => batch.commit(),
                };
                self.commit(staged, mode, result)?;
            }
            Op::Futures(ref batches) => {
                let batches = batches.iter().map(|writes| self.batch(writes));
                let futures: Vec<_> =
                    batches.map(|(it, staged)| (it.commit_async(), staged)).collect();
                for (future, staged) in futures {
                    self.commit(staged, None, block_on(future))?;
                }
            }
            Op::IngestEverywhere(ref rows) => {
                let keyspaces = self.handles.keyspaces.clone().into_iter().enumerate();
                let (spaces, keyspaces): (Vec<_>, Vec<_>) =
                    keyspaces.filter_map(|(at, it)| Some((at, it?))).unzip();
                let mut ingestion = db.ingestion();
                let added = rows.iter().try_for_each(|(key, value)| {
                    keyspaces.iter().try_for_each(|it| ingestion.insert(it, key, value))
                });
                self.record_ingest(&spaces, rows, added.and_then(|()| ingestion.commit()))?;
            }
            Op::CatchUp => {
                let Some(follower) = self.handles.read_only.take() else { return Ok(()) };
                follower.real.catch_up()?;
                assert_same(&contents(&follower.real)?, &self.expected());
                self.handles.read_only = Some(Frozen {
                    keyspaces: keyspaces(&follower.real)?,
                    ..self.freeze(follower.real)
                });
            }
            Op::Watch => {
                let mut mirror = self.handles.mirror.take().map_or_else(|| Mirror::of(&db), Ok)?;
                mirror.follow(&db)?;
                mirror.check(self.history.current.rows(0, self.clock.now()), self.clock.time());
                self.handles.mirror = Some(mirror);
            }
            Op::Undo(slot, ref writes) => {
                let Some((tx, _)) = &mut self.handles.transactions[slot] else { return Ok(()) };
                let savepoint = tx.real.savepoint();
                for write in writes {
                    let Some(keyspace) = &tx.keyspaces[write.space] else { continue };
                    stage!(tx.real, keyspace, &write.change);
                }
                tx.real.rollback_to(savepoint);
            }
            Op::CreateKeyspace(space, config) => {
                let is_new = self.handles.keyspaces[space].is_none();
                let result = db.keyspace_with(KEYSPACES[space], config.keyspace_options());
                let result = result.map(|keyspace| self.handles.keyspaces[space] = Some(keyspace));
                self.record(Commit::Create(space), is_new, result)?;
            }
            Op::Read(source, space, ref read) => {
                let Some(reader) = self.reader(source, space) else { return Ok(()) };
                let rows = reader.expected.clone();
                reader.check(read)?;
                self.script(source)
                    .into_iter()
                    .for_each(|it| it.note_read(space, read, rows.clone()));
            }
            Op::OpenIter { slot, source, space, ref span } => {
                self.handles.iters[slot] =
                    self.reader(source, space).map(|reader| reader.iter(span));
            }
            Op::OpenCursor { slot, source, space, ref span } => {
                self.handles.cursors[slot] =
                    self.reader(source, space).map(|it| it.cursor(span.as_ref()));
                if let Some(script) = self.script(source) {
                    script.note_span(space, span.as_ref().map_or(EVERYTHING, Span::bounds));
                }
            }
            Op::Advance { slot, walk } => {
                let Some(mut iter) = self.handles.iters[slot].take() else { return Ok(()) };
                iter.advance(walk)?;
                self.handles.iters[slot] = Some(iter);
            }
            Op::Move { slot, ref moves } => {
                let Some(mut cursor) = self.handles.cursors[slot].take() else { return Ok(()) };
                moves.iter().try_for_each(|step| cursor.go(step))?;
                self.handles.cursors[slot] = Some(cursor);
            }
            Op::Snapshot(slot) => self.handles.snapshots[slot] = Some(self.freeze(db.snapshot())),
            Op::OpenReadOnly => {
                let reader = self.open_at(&self.disk, STORE, true)?;
                assert_eq!(reader.keyspace_names()?, db.keyspace_names()?);
                self.handles.read_only =
                    Some(Frozen { keyspaces: keyspaces(&reader)?, ..self.freeze(reader) });
            }
            Op::Release(slot) => {
                let handles = &mut self.handles;
                (handles.snapshots[slot], handles.read_only) = (None, None);
                (handles.iters[slot], handles.cursors[slot]) = (None, None);
            }
            Op::Begin(slot) => {
                self.handles.transactions[slot] =
                    Some((self.freeze(db.begin()), Script::default()));
            }
            Op::Stage(slot, ref write) => {
                let Some((tx, script)) = &mut self.handles.transactions[slot] else {
                    return Ok(());
                };
                let Some(keyspace) = &tx.keyspaces[write.space] else { return Ok(()) };
                stage!(tx.real, keyspace, &write.change);
                // A lifetime runs from the call, though the transaction's clock stands still.
                let mut write = write.clone();
                if let Change::InsertFor { seconds, .. } = &mut write.change {
                    *seconds += self.clock.now() - tx.now;
                }
                tx.state.write(&write, tx.now);
                script.note_write(&write);
            }
            Op::Commit(slot) => {
                let Some((tx, script)) = self.handles.transactions[slot].take() else {
                    return Ok(());
                };
                let result = tx.real.commit();
                script.judge(&result, self.history.current.clone(), tx.now);
                if !matches!(result, Err(Error::Conflict)) {
                    self.commit_at(tx.now, script.writes(), None, result)?;
                }
            }
            Op::AdvanceClock { seconds } => self.clock.advance(seconds),
            Op::Step => _ = db.step()?,
            Op::Tick => self.synced_by(db.tick())?,
            Op::Sync => self.synced_by(db.sync())?,
            Op::Flush => self.synced_by(db.flush())?,
            Op::Compact => self.synced_by(db.compact())?,
            Op::WaitIdle => db.wait_idle()?,
            Op::Checkpoint => {
                let path = format!("/checkpoint{}", self.checkpoints.len());
                let result = db.checkpoint(&path);
                let state = self.history.current.clone();
                self.checkpoints.push(Checkpoint {
                    path,
                    state,
                    finished: result.is_ok(),
                    is_checkable: true,
                });
                result?;
            }
            _ => unreachable!("{op:?} has its own method"),
        }
        Ok(())
    }

    /// The model starts from what a read-only look shows, which `tests/format` holds to the truth.
    fn upgrade(&mut self) -> Result<()> {
        let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format/v1");
        let disk = SimFs::with_copy_of(frozen.as_ref(), STORE.as_ref()).unwrap();
        let (old, mut state) = (self.open_at(&disk, STORE, true)?, History::new().current);
        for (space, keyspace) in keyspaces(&old)?.into_iter().flatten().enumerate() {
            state.apply(&Commit::Create(space));
            for (key, value) in rows(&keyspace) {
                let change = match keyspace.expiry(&key)? {
                    Some(Expiry::At(time)) => {
                        let seconds = time.duration_since(self.clock.time()).unwrap().as_secs();
                        Change::InsertFor { key, value, seconds }
                    }
                    _ => Change::Insert(key, value),
                };
                state.write(&Write { space, change }, self.clock.now());
            }
        }
        drop(old);
        self.disk.heal();
        self.drop_handles();
        self.checkpoints.clear();
        (self.prepare)(&disk);
        (self.disk, self.history) = (disk, History::after(state));
        self.open()
    }

    fn restart(&mut self, exit: Exit, config: Config) -> Result<()> {
        let crashed = match exit {
            Exit::Close => {
                let db = self.handles.db.take().expect("it is open");
                self.synced_by(db.close())?;
                None
            }
            Exit::Drop => None,
            Exit::Kill => Some(self.disk.after_kill()),
            Exit::PowerCut(seed) => Some(self.disk.after_power_cut(seed)),
        };
        if let Some(disk) = crashed {
            self.disk.heal();
            (self.prepare)(&disk);
            self.disk = disk;
        }
        self.drop_handles();
        assert_eq!(self.disk.open_files(), 0, "files are open after the last handle was dropped");
        let before = self.expected();
        self.config = config;
        self.open()?;
        if !matches!(exit, Exit::PowerCut(_)) {
            assert_same(&self.expected(), &before);
        }
        Ok(())
    }
}
