//! Standard output, for reports and for data.
//!
//! Nothing here uses `println!`, which panics on a closed pipe. The command ends quietly instead.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, presets};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Output for reports. Styles are dropped for a pipe, or under `NO_COLOR`. Flush it when done.
pub fn styled() -> impl Write {
    BufWriter::new(anstream::stdout().lock())
}

/// Whether `error` only says that nobody reads the output any more.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Tells the user something on standard error, out of the way of the data.
pub fn note(message: impl Display) {
    // A note that cannot be shown is no reason to fail.
    let _ =
        writeln!(anstream::stderr(), "{WARN}note:{WARN:#} {}", crate::escape::message(&message));
}

/// Output for many lines of data, which are built in place. Call [`Lines::finish`] when done.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    const BUFFER_LEN: usize = 64 << 10;

    /// Prints what `build` appends, and a line feed.
    #[inline]
    pub fn push(&mut self, build: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        build(&mut self.0);
        self.0.push(b'\n');
        if self.0.len() >= Self::BUFFER_LEN { self.write() } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write()
    }

    /// Prints the lines so far.
    pub fn write(&mut self) -> io::Result<()> {
        let written = io::stdout().write_all(&self.0);
        self.0.clear();
        written
    }
}

impl Drop for Lines {
    /// The lines before an error are still good. That error is the one to report.
    fn drop(&mut self) {
        let _ = self.write();
    }
}

/// Prints rows in columns. A heading that starts with `>` aligns its column to the right.
pub fn table<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    columns(out, &headings, rows.into_iter().map(Vec::from).collect())
}

fn columns(out: &mut dyn Write, headings: &[&str], rows: Vec<Vec<String>>) -> io::Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    table.add_row(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((2, 0));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    for (number, line) in table.lines().enumerate() {
        let style = if number == 0 { DIM } else { Style::new() };
        writeln!(out, "{style}{}{style:#}", line.trim_end())?;
    }
    Ok(())
}

/// Prints one named fact, aligned with its neighbours.
pub fn fact(out: &mut dyn Write, name: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "  {DIM}{name:<16}{DIM:#} {value}")
}

/// Prints the title of a part of a report, after an empty line.
pub fn heading(out: &mut dyn Write, title: impl Display) -> io::Result<()> {
    writeln!(out, "\n{BOLD}{title}{BOLD:#}")
}
