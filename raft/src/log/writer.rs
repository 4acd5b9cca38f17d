//! Commits the log's writes in order, without blocking the caller.
//!
//! Only one commit is in flight, and the writes that come meanwhile join the next. So they share a
//! sync, and none can overtake a commit that fails. A store that refuses a commit may accept the
//! next one, which would leave a hole in the log, and report the entries before it as durable.

use std::io;
use std::sync::Arc;

use openraft::RaftTypeConfig;
use openraft::type_config::TypeConfigExt;
use parking_lot::Mutex;
use sievedb::{Batch, Committing, Db, Durability};

/// What to call when a write is durable, or has failed.
pub(super) type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

pub(super) struct Writer {
    db: Db,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_busy: bool,
    next: Option<Group>,
    /// After a failure, nothing more is written.
    failure: Option<sievedb::Error>,
}

struct Group {
    batch: Batch,
    waiting: Vec<Done>,
}

impl Group {
    fn commit(self) -> (Committing, Vec<Done>) {
        let durability =
            if self.waiting.is_empty() { Durability::Buffered } else { Durability::Synced };
        (self.batch.commit_async_with(durability), self.waiting)
    }
}

impl Writer {
    pub fn new(db: &Db) -> Arc<Self> {
        Arc::new(Self { db: db.clone(), state: Mutex::default() })
    }

    /// The bytes that wait behind the commit in flight.
    pub fn backlog(&self) -> usize {
        self.state.lock().next.as_ref().map_or(0, |group| group.batch.size())
    }

    /// Queues the writes that `fill` makes. Without `done` they are hints, which are not synced and
    /// may be lost.
    pub fn submit<C: RaftTypeConfig>(
        self: &Arc<Self>,
        fill: impl FnOnce(&mut Batch),
        done: Option<Done>,
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        if let Some(failure) = state.failure.clone() {
            return Err(failure.into());
        }
        let new = || Group { batch: self.db.batch(), waiting: Vec::new() };
        let mut group = state.next.take().unwrap_or_else(new);
        fill(&mut group.batch);
        group.waiting.extend(done);
        if state.is_busy {
            state.next = Some(group);
            return Ok(());
        }
        let (committing, waiting) = group.commit();
        // A lost hint leaves no hole in the log, so the next commit need not wait for its outcome.
        if !waiting.is_empty() {
            state.is_busy = true;
            drop(C::spawn(self.clone().drive(committing, waiting)));
        }
        Ok(())
    }

    /// [`Self::submit`], and waits until these writes and all before them are durable.
    pub async fn write<C: RaftTypeConfig>(
        self: &Arc<Self>,
        fill: impl FnOnce(&mut Batch),
    ) -> io::Result<()> {
        use openraft::async_runtime::OneshotSender;

        let (sender, receiver) = C::oneshot();
        self.submit::<C>(fill, Some(Box::new(move |result| drop(sender.send(result)))))?;
        receiver.await.map_err(|_| io::Error::other("the runtime stopped during a log write"))?
    }

    async fn drive(self: Arc<Self>, committing: Committing, waiting: Vec<Done>) {
        let mut in_flight = Some((committing, waiting));
        while let Some((committing, mut waiting)) = in_flight {
            let result = committing.await;
            {
                let mut state = self.state.lock();
                state.failure = result.clone().err();
                if result.is_err() {
                    waiting.extend(state.next.take().into_iter().flat_map(|it| it.waiting));
                }
                in_flight = state.next.take().map(Group::commit);
                state.is_busy = in_flight.is_some();
            }
            waiting.into_iter().for_each(|done| done(result.clone().map_err(Into::into)));
        }
    }
}
