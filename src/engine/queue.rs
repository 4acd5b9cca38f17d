//! Asynchronous commits. They are queued for one thread, which takes them through the usual
//! commit path, syncs once for all that have come, and then wakes their futures.
//!
//! Waking that thread takes a hundred times as long as a buffered commit. So one that cannot have
//! to wait, and has none queued before it, is applied by its own thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use futures_channel::oneshot::{self, Receiver, Sender};
use parking_lot::{Condvar, Mutex};

use super::updates::InUserCode;
use super::{Commit, Engine, KeyspaceState, ReadSet, Update};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::options::Durability;
use crate::base::record::Record;

/// A [`Commit`] that owns its parts.
pub(crate) struct QueuedCommit {
    pub record: Record,
    pub updates: Vec<Update>,
    pub keyspaces: Vec<Arc<KeyspaceState>>,
    pub durability: Durability,
    /// A transaction's reads, and the ticket of its snapshot.
    pub reads: Option<(ReadSet, u64)>,
    /// A handle that keeps the store open until the commit's functions have been dropped.
    pub handle: Option<Box<dyn Send>>,
}

impl QueuedCommit {
    fn as_commit(&mut self) -> Commit<'_> {
        let Self { record, updates, keyspaces, durability, reads, .. } = self;
        let reads = reads.as_mut().map(|it| &mut it.0);
        Commit { record, updates, keyspaces, durability: *durability, reads }
    }
}

type Reply = Sender<Result<()>>;

#[derive(Default)]
pub(super) struct CommitQueue {
    state: Mutex<QueueState>,
    filled: Condvar,
    /// How many commits have been queued and not applied yet.
    unapplied: AtomicUsize,
    /// Makes a second closer wait until the first has seen the queue through.
    closing: Mutex<()>,
}

#[derive(Default)]
struct QueueState {
    commits: VecDeque<(QueuedCommit, Reply)>,
    /// Started by the first commit.
    thread: Option<JoinHandle<()>>,
    is_closed: bool,
}

/// Outcomes that are to be told once the writes up to `through` are durable.
#[derive(Default)]
struct Unanswered {
    replies: Vec<(Reply, Result<()>)>,
    through: SeqNo,
    /// Dropping the last handle closes the store, so that waits until no commit is half done.
    handles: Vec<Box<dyn Send>>,
}

impl Engine {
    /// It waits for no lock that is ever held for long. `None` means that the commit is done.
    pub fn enqueue(
        self: &Arc<Self>,
        mut commit: QueuedCommit,
    ) -> Result<Option<Receiver<Result<()>>>> {
        if self.queue.unapplied.load(SeqCst) == 0
            && self.health().check_not_forked().and(InUserCode::refuse()).is_ok()
            && let Some(outcome) = self.committer.try_apply(commit.as_commit())
        {
            self.changed.raise(&self.storage().signal);
            return outcome.map(|_| None);
        }
        let ticket = commit.reads.as_ref().map(|reads| reads.1);
        let (reply, receiver) = oneshot::channel();
        let mut state =
            self.queue_state().inspect_err(|_| ticket.into_iter().for_each(|it| self.unpin(it)))?;
        self.queue.unapplied.fetch_add(1, SeqCst);
        state.commits.push_back((commit, reply));
        drop(state);
        self.queue.filled.notify_one();
        if !self.storage().tuning.threads {
            self.serve_queue();
        }
        Ok(Some(receiver))
    }

    fn queue_state(self: &Arc<Self>) -> Result<parking_lot::MutexGuard<'_, QueueState>> {
        self.health().check_writable().and(InUserCode::refuse())?;
        let mut state = self.queue.state.lock();
        if state.is_closed {
            return Err(Error::Closed);
        }
        if state.thread.is_none() && self.storage().tuning.threads {
            let engine = self.clone();
            let thread = thread::Builder::new().name("sievedb-commit".into()).spawn(move || {
                while engine.queue.wait_for_commits() {
                    engine.serve_queue();
                }
            });
            state.thread = Some(thread.map_err(|error| {
                Error::io("start a thread for", &self.storage().dir.path, error)
            })?);
        }
        Ok(state)
    }

    fn serve_queue(&self) {
        let mut unanswered = Unanswered::default();
        self.apply_queued(&mut unanswered);
        // Those that come while the sync waits for company share it.
        let through = unanswered.through;
        let synced = self.committer.sync_meanwhile(through, || self.apply_queued(&mut unanswered));
        let synced = synced.and_then(|()| self.committer.sync_through(unanswered.through));
        // Whoever has been answered may drop the store, and expect to open it again.
        drop(unanswered.handles);
        for (reply, outcome) in unanswered.replies {
            let _ = reply.send(synced.clone().and(outcome));
        }
    }

    /// Returns whether there were any.
    fn apply_queued(&self, unanswered: &mut Unanswered) -> bool {
        let commits = std::mem::take(&mut self.queue.state.lock().commits);
        let has_any = !commits.is_empty();
        for (mut queued, reply) in commits {
            let (durability, ticket) = (queued.durability, queued.reads.as_ref().map(|it| it.1));
            let outcome = Error::catch(|| self.start_commit(queued.as_commit()));
            self.queue.unapplied.fetch_sub(1, SeqCst);
            ticket.into_iter().for_each(|ticket| self.unpin(ticket));
            unanswered.handles.extend(queued.handle.take());
            drop(queued);
            let (applied, visible) = (self.timeline().applied(), self.timeline().visible());
            // After a conflict, a retry must be able to see the winner.
            match outcome {
                Ok(seq) if durability == Durability::Synced => unanswered.through = seq,
                Err(Error::Conflict) if visible < applied => unanswered.through = applied,
                _ if !unanswered.handles.is_empty() => {}
                _ => {
                    let _ = reply.send(outcome.map(drop));
                    continue;
                }
            }
            unanswered.replies.push((reply, outcome.map(drop)));
        }
        has_any
    }

    /// Takes no more commits, and sees those through that are queued.
    pub(super) fn close_queue(&self) {
        let _closing = self.queue.closing.lock();
        let mut state = self.queue.state.lock();
        state.is_closed = true;
        let thread = state.thread.take();
        drop(state);
        self.queue.filled.notify_one();
        // The queue's own thread closes the store if a commit held the last handle.
        match thread.filter(|it| it.thread().id() != thread::current().id()) {
            Some(thread) => _ = thread.join(),
            None => self.serve_queue(),
        }
    }
}

impl CommitQueue {
    /// Returns `false` once it is closed and empty.
    fn wait_for_commits(&self) -> bool {
        let mut state = self.state.lock();
        self.filled.wait_while(&mut state, |it| it.commits.is_empty() && !it.is_closed);
        !state.commits.is_empty()
    }
}
