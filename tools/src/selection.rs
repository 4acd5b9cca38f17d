//! Arguments that pick a range of a store's keys.

use std::ffi::OsString;
use std::ops::Bound;

use anyhow::Result;
use sievedb::{Iter, KeyRange, Keyspace};

use crate::args::Spelling;

#[derive(clap::Args)]
pub struct Selection {
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<OsString>,
    /// Only this key and later ones
    #[arg(long, value_name = "KEY")]
    from: Option<OsString>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY")]
    to: Option<OsString>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.prefix.is_none() && self.from.is_none() && self.to.is_none()
    }

    /// The range that all of `--prefix`, `--from` and `--to` allow.
    pub fn range(&self, spelling: Spelling) -> Result<impl KeyRange + use<>> {
        let prefix = spelling.parse_option(&self.prefix)?.unwrap_or_default();
        let end = spelling.parse_option(&self.to)?.into_iter().chain(prefix_end(&prefix)).min();
        let start = spelling.parse_option(&self.from)?.unwrap_or_default().max(prefix);
        Ok((Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded)))
    }

    pub fn entries(&self, keyspace: &Keyspace, spelling: Spelling) -> Result<Iter> {
        Ok(keyspace.range(self.range(spelling)?))
    }
}

/// The first key after all that start with `prefix`, if there is one.
fn prefix_end(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
