//! Progress on standard error. It shows only on a terminal, and leaves no trace.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar for work on `total` bytes, or a running count if the total is not known.
pub fn bytes(doing: &str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => start(doing, total, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => start(doing, total, "{spinner} {msg} {bytes}, {bytes_per_sec}"),
    }
}

/// A bar for `total` steps.
pub fn steps(doing: &str, total: u64) -> ProgressBar {
    start(doing, Some(total), "{bar:24} {pos}/{len} {wide_msg}")
}

/// A sign of life, for work that cannot tell how far it is.
pub fn spinner(doing: &str) -> ProgressBar {
    start(doing, None, "{spinner} {msg} {elapsed}")
}

fn start(doing: &str, total: Option<u64>, template: &str) -> ProgressBar {
    let bar = total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_message(doing.to_owned())
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// A bar for the library to move, by saying how many bytes are done, and of how many.
pub fn follow(doing: &str) -> impl Fn(u64, u64) + Sync + use<> {
    let bar = bytes(doing, Some(1));
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}
