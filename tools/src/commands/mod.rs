//! One module a command. Each has its `Args` and a `run`.

pub mod backup;
pub mod bench;
pub mod compact;
pub mod completions;
pub mod delete;
pub mod dump;
pub mod estimate;
pub mod explain;
pub mod export;
pub mod filter;
pub mod get;
pub mod load;
pub mod put;
pub mod repair;
pub mod report;
pub mod scan;
pub mod stats;
pub mod verify;

/// How a command ended, when it did not fail. This decides the exit status.
#[derive(Clone, Copy)]
pub enum Outcome {
    Done,
    /// The key asked for is not there.
    Absent,
    /// The command ran to its end, and found damage.
    Damaged,
}

impl Outcome {
    pub fn absent_if(absent: bool) -> Self {
        if absent { Self::Absent } else { Self::Done }
    }

    pub fn damaged_if(damaged: bool) -> Self {
        if damaged { Self::Damaged } else { Self::Done }
    }
}
