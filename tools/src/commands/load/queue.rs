//! Passes chunks of rows from the thread that reads them to the one that stores them.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;

use super::chunk::{Chunk, MAX_BYTES};
use crate::input::Row;
use crate::memory;

/// A row that has been read is still to be copied into a chunk, a batch and the store.
const COPIES_TO_COME: usize = 3;

/// How many chunks the reader may be ahead.
const MAX_WAITING: usize = 3;

/// How long rows wait for their chunk to fill, when they come from a slow pipe.
const PATIENCE: Duration = Duration::from_millis(200);

/// Unlike a channel, this lets the storing thread take a chunk that is only partly filled, while
/// the reader waits for more input.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Only the last may have room.
    chunks: VecDeque<Chunk>,
    /// The size of the chunk that is being stored.
    taken: usize,
    is_closed: bool,
}

impl State {
    /// A huge row makes a huge chunk, so the queue is limited in bytes too.
    fn is_crowded(&self) -> bool {
        let bytes = self.taken + self.chunks.iter().map(Chunk::size).sum::<usize>();
        self.chunks.len() >= MAX_WAITING || bytes > 2 * MAX_WAITING * MAX_BYTES
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("neither thread panics")
    }

    /// Adds a row, once the storing thread is not too far behind.
    pub fn push(&self, row: &Row, line: u64) -> Result<()> {
        let mut state = self.lock();
        if state.chunks.back().is_none_or(Chunk::is_full) {
            let waited = self.changed.wait_while(state, |state| state.is_crowded());
            state = waited.expect("neither thread panics");
            state.chunks.push_back(Chunk::new());
        }
        if row.value.len() > MAX_BYTES {
            memory::check(COPIES_TO_COME * row.value.len(), memory::LONG_ROW)?;
        }
        let chunk = state.chunks.back_mut().expect("there is one with room");
        chunk.push(row, line);
        if chunk.is_full() {
            self.changed.notify_all();
        }
        Ok(())
    }

    /// Says that no more rows will come.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// The next chunk, or `None` after the last. The one before must have been stored.
    pub fn pop(&self) -> Option<Chunk> {
        let can_wait = |state: &mut State| {
            !state.is_closed && !state.chunks.front().is_some_and(Chunk::is_full)
        };
        self.lock().taken = 0;
        self.changed.notify_all();
        loop {
            let waited = self.changed.wait_timeout_while(self.lock(), PATIENCE, can_wait);
            let (mut state, _) = waited.expect("neither thread panics");
            if !state.chunks.is_empty() || state.is_closed {
                let chunk = state.chunks.pop_front();
                state.taken = chunk.as_ref().map_or(0, Chunk::size);
                self.changed.notify_all();
                return chunk;
            }
        }
    }
}
