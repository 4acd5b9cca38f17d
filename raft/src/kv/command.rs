//! What clients put in the log, and what they get back.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sievedb::MAX_KEY_LEN;

use super::time::{Millis, to_millis};

/// The most bytes of keys and values in one [`Command`]: 16 MiB.
pub const MAX_COMMAND_LEN: usize = 16 << 20;
/// The most operations in one [`Command`].
pub const MAX_OPS: usize = 10_000;

/// One step of a [`Command`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Op {
    /// Sets a key's value and expiry.
    Insert {
        /// The key.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
        /// Its new value.
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
        /// How long it lives, in whole milliseconds of the log's time. `None` is for ever.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ttl: Option<Duration>,
    },
    /// Removes a key, whether or not it is there.
    Remove {
        /// The key.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
    },
    /// Removes a range of keys, at the same cost however many there are.
    RemoveRange {
        /// The first key to remove.
        #[serde(with = "serde_bytes")]
        start: Vec<u8>,
        /// The first key to keep.
        #[serde(with = "serde_bytes")]
        end: Vec<u8>,
    },
    /// Adds to a counter: an `i64` as eight big-endian bytes, and 0 if absent. It keeps its expiry.
    Add {
        /// The counter's key.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
        /// What to add.
        delta: i64,
    },
    /// Replaces a value if it is as expected, and refuses the whole command if not. `None` stands
    /// for absence. The key keeps its expiry.
    Swap {
        /// The key.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
        /// What it must hold.
        #[serde(with = "serde_bytes")]
        expected: Option<Vec<u8>>,
        /// What it then gets.
        #[serde(with = "serde_bytes")]
        new: Option<Vec<u8>>,
    },
}

impl Op {
    /// An [`Op::Insert`] that never expires.
    pub fn insert(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self::Insert { key: key.into(), value: value.into(), ttl: None }
    }

    /// Whether what it does depends on what is stored.
    pub(super) fn reads(&self) -> bool {
        matches!(self, Self::Add { .. } | Self::Swap { .. })
    }

    /// The length of its longest key, and of all its keys and values.
    fn lengths(&self) -> (usize, usize) {
        match self {
            Self::Insert { key, value, .. } => (key.len(), key.len() + value.len()),
            Self::Remove { key } | Self::Add { key, .. } => (key.len(), key.len()),
            Self::RemoveRange { start, end } => {
                (start.len().max(end.len()), start.len() + end.len())
            }
            Self::Swap { key, expected, new } => {
                let values = [expected, new].into_iter().flatten().map(Vec::len);
                (key.len(), key.len() + values.sum::<usize>())
            }
        }
    }
}

/// Operations that take effect in order and all at once, or not at all.
///
/// A command carries the time at which it was made. The *log's time* is the latest that any applied
/// command has carried, and expiry goes by nothing else, so all replicas agree on it. A command
/// without operations only moves that time on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub(super) time: Millis,
    pub(super) ops: Vec<Op>,
}

impl Command {
    /// A command that carries the time of this machine's clock.
    ///
    /// # Errors
    ///
    /// [`Refusal::TooLarge`], past [`MAX_OPS`], [`MAX_COMMAND_LEN`] or [`MAX_KEY_LEN`].
    pub fn new(ops: impl Into<Vec<Op>>) -> Result<Self, Refusal> {
        Self::at(SystemTime::now(), ops)
    }

    /// A command that carries the given time.
    ///
    /// # Errors
    ///
    /// As for [`Command::new`].
    pub fn at(time: SystemTime, ops: impl Into<Vec<Op>>) -> Result<Self, Refusal> {
        let command = Self { time: to_millis(time), ops: ops.into() };
        command.check_limits().map(|()| command)
    }

    pub(super) fn check_limits(&self) -> Result<(), Refusal> {
        let check = |what: &str, size, limit| match size > limit {
            true => Err(Refusal::TooLarge { what: what.into(), size, limit }),
            false => Ok(()),
        };
        check("operations in a command", self.ops.len(), MAX_OPS)?;
        let lengths = self.ops.iter().map(Op::lengths);
        check("bytes in a key", lengths.clone().map(|it| it.0).max().unwrap_or(0), MAX_KEY_LEN)?;
        check("bytes in a command", lengths.map(|it| it.1).sum(), MAX_COMMAND_LEN)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} operations at {} ms", self.ops.len(), self.time)
    }
}

/// What a [`Command`] came to: the new total of each [`Op::Add`], in order, or why it did nothing.
pub type Reply = Result<Vec<i64>, Refusal>;

/// Why a [`Command`] changed no key. `op` is the position of the operation, counting from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// An [`Op::Swap`] found another value.
    #[error("operation {op} expected another value")]
    Mismatch {
        /// The operation.
        op: usize,
        /// What it found.
        #[serde(with = "serde_bytes")]
        found: Option<Vec<u8>>,
    },
    /// An [`Op::Add`] found a value that is not eight bytes long.
    #[error("operation {op} adds to a value that is not a counter of eight bytes")]
    NotACounter {
        /// The operation.
        op: usize,
    },
    /// An [`Op::Add`] would leave the range of `i64`.
    #[error("operation {op} would take its counter out of range")]
    Overflow {
        /// The operation.
        op: usize,
    },
    /// The command is past a limit.
    #[error("{size} {what} are over the limit of {limit}")]
    TooLarge {
        /// What was counted, such as "bytes in a key".
        what: String,
        /// How many there were.
        size: usize,
        /// How many there may be.
        limit: usize,
    },
}
