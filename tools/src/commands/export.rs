//! `sievedb export`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use sievedb::{Expiry, Keyspace};

use crate::args::Spelling;
use crate::interchange::{self, Entry};
use crate::outcome::Outcome;
use crate::output::{self, Lines};
use crate::progress;
use crate::settings::Settings;
use crate::store::{self, DEFAULT_KEYSPACE};

/// Print a whole store as JSON Lines or CSV, which `load` reads back byte for byte
///
/// Each line has "key" and "value", or "key_hex" and "value_hex" for bytes that are not UTF-8, and
/// "keyspace" and "expires" where they apply. Lines with the keyspaces' settings come first.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb export db | gzip > db.jsonl.gz
  sievedb export db --keyspace users | sievedb load other-db -
  sievedb export db --format csv > db.csv")]
pub struct Args {
    /// The store's directory
    db: PathBuf,
    /// Only this keyspace, without its name, so that it can be loaded into any [default: all]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    /// The format to print
    #[arg(long, default_value = "jsonl")]
    format: Format,
    #[command(flatten)]
    spelling: Spelling,
    /// The output is JSON with or without this
    #[arg(long, hide = true, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One JSON object a line
    #[value(alias = "json")]
    Jsonl,
    /// For a spreadsheet, which will run no cell as a formula. It has no settings
    Csv,
}

/// A keyspace to export.
struct Part<'a> {
    /// What the export calls it.
    name: Option<&'a str>,
    keyspace: Keyspace,
    settings: Settings,
}

impl Args {
    fn write_head(&self, lines: &mut Lines, parts: &[Part]) -> Result<()> {
        if self.format == Format::Jsonl {
            for part in parts.iter().filter(|it| it.name.is_some() || !it.settings.is_empty()) {
                let declaration = interchange::declaration(part.name, &part.settings)?;
                lines.push(|line| line.extend(declaration))?;
            }
            return Ok(());
        }
        for part in parts {
            let would_vanish = part.name.is_some() && part.keyspace.iter().keys().next().is_none();
            if would_vanish || !part.settings.is_empty() {
                output::note("CSV leaves out settings and empty keyspaces; JSON Lines has them");
                break;
            }
        }
        let header = interchange::csv_header(self.spelling.hex).join(",");
        Ok(lines.push(|line| line.extend(header.bytes()))?)
    }

    fn push_csv(&self, line: &mut Vec<u8>, entry: &Entry) {
        let start = line.len();
        entry.push_csv(line, self.spelling.hex);
        if line.len() - start + "\n".len() >= interchange::MAX_ROW_LEN {
            output::note(format_args!(
                "the row of \"{}\" is too long for `load` to read back; JSON Lines can hold it",
                self.spelling.brief(entry.key)
            ));
        }
    }

    fn write_entries(&self, lines: &mut Lines, part: &Part) -> Result<()> {
        let mut cursor = part.keyspace.cursor();
        cursor.first()?;
        while let Some((key, value)) = cursor.current() {
            let expires =
                if let Some(Expiry::At(time)) = cursor.expiry() { Some(time) } else { None };
            let entry = Entry { keyspace: part.name, key, value, expires };
            lines.push(|line| match self.format {
                Format::Jsonl => entry.push_json(line, self.spelling.hex),
                Format::Csv => self.push_csv(line, &entry),
            })?;
            cursor.next()?;
        }
        Ok(())
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    // A read-only handle sees one moment, so the keyspaces fit together.
    let db = store::open_to_scan(&args.db)?;
    let (names, mut parts) = (store::names(&db, args.keyspace.as_deref())?, Vec::new());
    for name in &names {
        let keyspace = db.keyspace(name)?;
        let settings = Settings::of(&keyspace)?;
        parts.push(match args.keyspace {
            // The default keyspace is not exported, so the settings inherited from it are written out.
            Some(_) => Part { name: None, keyspace, settings: settings.or(Settings::of(&db)?) },
            None => Part { name: (name != DEFAULT_KEYSPACE).then_some(name), keyspace, settings },
        });
    }
    let mut lines = Lines::default();
    args.write_head(&mut lines, &parts)?;
    let _spinner = (!io::stdout().is_terminal()).then(|| progress::spinner("exporting"));
    parts.iter().try_for_each(|part| args.write_entries(&mut lines, part))?;
    lines.finish()?;
    Ok(Outcome::Done)
}
