//! `sievedb diff`

mod ahead;

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use sievedb::{Db, Keyspace};

use self::ahead::Ahead;
use crate::args::{Reporting, Spelling};
use crate::outcome::Outcome;
use crate::output::{self, Lines};
use crate::settings::Settings;
use crate::{escape, json, store};

/// List the keys in which two stores differ
///
/// Each line has the kind of difference (only-a, only-b, value or expiry), the keyspace and the
/// key. The exit status is 0 if the stores hold the same, and 1 if not.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb diff db backup && echo same
  sievedb diff db other-db --keyspace users --json")]
pub struct Args {
    /// One store's directory
    a: PathBuf,
    /// The other's
    b: PathBuf,
    /// The keyspace to compare [default: all]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

struct Diff<'a> {
    args: &'a Args,
    lines: Lines,
    differs: bool,
}

impl Diff<'_> {
    /// With no key, the difference is the keyspace itself.
    fn print(&mut self, kind: &str, keyspace: &str, key: Option<&[u8]>) -> Result<()> {
        self.differs = true;
        let (spelling, is_json) = (self.args.spelling, self.args.reporting.json);
        Ok(self.lines.push(|line| {
            if is_json {
                line.push(b'{');
                json::push_bytes(line, "difference", kind.as_bytes(), false);
                line.push(b',');
                json::push_bytes(line, "keyspace", keyspace.as_bytes(), false);
            } else {
                Spelling::default().push_entry(line, kind.as_bytes(), keyspace.as_bytes());
            }
            if let Some(key) = key {
                line.push(if is_json { b',' } else { b'\t' });
                match is_json {
                    true => json::push_bytes(line, "key", key, spelling.hex),
                    false => spelling.push_listed(line, key),
                }
            }
            line.extend(is_json.then_some(b'}'));
        })?)
    }

    fn one_sided(&mut self, kind: &str, name: &str, keyspace: &Keyspace) -> Result<()> {
        self.print(kind, name, None)?;
        keyspace.iter().keys().try_for_each(|key| self.print(kind, name, Some(&key?)))
    }

    fn compare(&mut self, name: &str, a: &Keyspace, b: &Keyspace) -> Result<()> {
        if Settings::of(a)? != Settings::of(b)? {
            let name = escape::text(name);
            output::note(format_args!("keyspace {name} has other settings in each store"));
        }
        let (mut a, mut b) = (a.cursor(), Ahead::new(b.cursor())?);
        a.first()?;
        loop {
            let (order, difference) = match (a.current(), b.current()) {
                (None, None) => return Ok(()),
                (Some((key, _)), None) => (Less, Some(("only-a", key))),
                (None, Some(theirs)) => (Greater, Some(("only-b", theirs.key))),
                (Some((key, value)), Some(theirs)) => match key.cmp(theirs.key) {
                    Less => (Less, Some(("only-a", key))),
                    Greater => (Greater, Some(("only-b", theirs.key))),
                    Equal if value != theirs.value => (Equal, Some(("value", key))),
                    Equal => (Equal, (a.expiry() != theirs.expiry).then_some(("expiry", key))),
                },
            };
            if let Some((kind, key)) = difference {
                self.print(kind, name, Some(key))?;
            }
            if order != Greater {
                a.next()?;
            }
            if order != Less {
                b.advance()?;
            }
        }
    }

    fn stores(&mut self, a: &Db, b: &Db) -> Result<()> {
        let (in_a, in_b) =
            (HashSet::<_>::from_iter(a.keyspace_names()?), HashSet::from_iter(b.keyspace_names()?));
        let mut names: BTreeSet<_> = in_a.union(&in_b).collect();
        if let Some(wanted) = &self.args.keyspace {
            names.retain(|&name| name == wanted);
            ensure!(!names.is_empty(), "neither store has a keyspace {wanted:?}");
        }
        for name in names {
            match (in_a.contains(name), in_b.contains(name)) {
                (true, true) => self.compare(name, &a.keyspace(name)?, &b.keyspace(name)?)?,
                (true, false) => self.one_sided("only-a", name, &a.keyspace(name)?)?,
                (false, _) => self.one_sided("only-b", name, &b.keyspace(name)?)?,
            }
        }
        Ok(self.lines.write()?)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (a, b) = (store::open_to_scan(&args.a)?, store::open_to_scan(&args.b)?);
    let mut diff = Diff { args, lines: Lines::default(), differs: false };
    match diff.stores(&a, &b) {
        // Only a difference is ever printed, so the answer stands if nobody reads on.
        Err(error) if !output::is_closed_pipe(&error) => Err(error),
        _ => Ok(if diff.differs { Outcome::Different } else { Outcome::Done }),
    }
}
