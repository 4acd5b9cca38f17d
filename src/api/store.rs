//! What every handle shares. The last one to go closes the store.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use crate::base::error::{Error, Result};
use crate::base::options::Durability;
use crate::engine::Engine;

pub(crate) struct OpenStore {
    pub engine: Arc<Engine>,
    pub durability: Durability,
    /// Deleted after the engine has closed.
    pub temporary: Option<TempDir>,
}

impl OpenStore {
    /// Refuses a handle that belongs to `other`.
    #[inline]
    pub fn check_same(&self, other: &Self) -> Result<()> {
        if std::ptr::eq(self, other) {
            Ok(())
        } else {
            Err(Error::WrongStore { path: other.engine.storage().dir.path.clone() })
        }
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        if self.engine.health().check_not_forked().is_err() {
            std::mem::forget(self.temporary.take());
            return self.engine.abandon();
        }
        let (engine, temporary) = (self.engine.clone(), self.temporary.take());
        // Nobody is left to tell of a failure. The log has every write, and the next open recovers it.
        let close = move || drop((engine.close(), temporary));
        if cfg!(windows) && !can_start_threads() {
            let _ = thread::Builder::new().name("sievedb-close".into()).spawn(close);
        } else {
            close();
        }
    }
}

/// While Windows runs the destructor of a thread-local, no other thread can start or end. Closing
/// waits for threads to do both, so there it is left to a thread that starts afterwards.
fn can_start_threads() -> bool {
    let (started, has_started) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || started.send(()));
    has_started.recv_timeout(Duration::from_secs(2)) != Err(RecvTimeoutError::Timeout)
}
