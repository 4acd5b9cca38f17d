//! A table filter's fill, drawn with block characters.

use std::io::{self, Write};

use crate::output::{DIM, GOOD};
use crate::units;

const COLUMNS: usize = 64;
const ROWS: usize = 4;
const HEIGHTS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The share of bits that are set.
pub fn fill(words: &[u64]) -> f64 {
    units::ratio(
        words.iter().map(|word| u64::from(word.count_ones())).sum(),
        64 * words.len() as u64,
    )
}

/// How many words have each number of bits set, from 0 to 64.
pub fn histogram(words: &[u64]) -> Vec<u64> {
    let mut counts = vec![0; 65];
    words.iter().for_each(|word| counts[word.count_ones() as usize] += 1);
    counts
}

/// Draws bars whose heights go from 0 to 1.
fn bars(out: &mut dyn Write, heights: &[f64], [top, bottom]: [&str; 2]) -> io::Result<()> {
    for row in (0..ROWS).rev() {
        let cell = |height: &f64| {
            let eighths = (height * (8 * ROWS) as f64).round() as usize;
            HEIGHTS[eighths.saturating_sub(8 * row).min(8)]
        };
        let label = if row == ROWS - 1 {
            top
        } else if row == 0 {
            bottom
        } else {
            ""
        };
        let cells: String = heights.iter().map(cell).collect();
        writeln!(out, "  {DIM}{label:>7} │{DIM:#}{GOOD}{}{GOOD:#}", cells.trim_end())?;
    }
    Ok(())
}

pub fn draw(out: &mut dyn Write, words: &[u64]) -> io::Result<()> {
    writeln!(out, "  Bits set, from the filter's start to its end. A good hash makes this level.")?;
    let columns = COLUMNS.min(words.len());
    let stretch = |column: usize| {
        &words[column * words.len() / columns..(column + 1) * words.len() / columns]
    };
    bars(
        out,
        &(0..columns).map(|column| fill(stretch(column))).collect::<Vec<_>>(),
        ["100%", "0%"],
    )?;

    writeln!(
        out,
        "\n  Words, by how many of their bits are set. Fuller ones pass more absent keys."
    )?;
    let counts = histogram(words);
    let most = counts.iter().copied().max().unwrap_or(0);
    let heights: Vec<_> = counts.iter().map(|&count| units::ratio(count, most)).collect();
    bars(out, &heights, [&units::count(most), "0"])?;
    writeln!(out, "{DIM}{:11}{:<16}{:<16}{:<16}{:<16}64{DIM:#}", "", 0, 16, 32, 48)
}
