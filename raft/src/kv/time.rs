//! The log's time, in the form in which commands carry it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Milliseconds since 1970.
pub(super) type Millis = u64;

/// The end of the year 9999. Later times count as this one, which every platform can represent.
const END_OF_TIME: Millis = 253_402_300_799_999;

pub(super) fn to_millis(time: SystemTime) -> Millis {
    after(0, time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(super) fn to_time(millis: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.min(END_OF_TIME))
}

pub(super) fn after(time: Millis, span: Duration) -> Millis {
    (u128::from(time) + span.as_millis()).min(END_OF_TIME.into()) as Millis
}
