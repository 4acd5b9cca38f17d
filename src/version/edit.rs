//! A change to the store's shape, as a plain value. The manifest is a log of these.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::clock::Peak;
use crate::base::codec::{Damage, Decoder, put_bytes, put_optional, put_varint, put_varints};
use crate::base::entry::SeqNo;
use crate::base::format::{change, keyspace_field, put_field, skip_or_refuse};
use crate::base::hash::HashSeed;
use crate::base::options::{Compression, KeyspaceOptions};
use crate::base::record::KeyspaceId;
use crate::env::storage::Identity;
use crate::memtable::Memtable;
use crate::table::Table;
use crate::table::meta::TableMeta;
use crate::wal::LogMeta;

/// Level 0 has many runs. Each level below has at most one.
pub(crate) const LAST_LEVEL: u8 = 6;

/// A run's place in its keyspace. Newer runs sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId {
    pub level: u8,
    /// Orders the runs of level 0. It is 0 in the other levels.
    pub number: Reverse<u64>,
}

impl RunId {
    pub const fn level(level: u8) -> Self {
        Self { level, number: Reverse(0) }
    }

    /// `number` must be above those of the keyspace's other runs.
    pub const fn in_level0(number: u64) -> Self {
        Self { level: 0, number: Reverse(number) }
    }
}

/// Changes that take effect together, and what the store needs in memory to carry them out.
#[derive(Default)]
pub(crate) struct VersionEdit {
    pub changes: Vec<Change>,
    /// The added tables that are open already.
    pub tables: Vec<Arc<Table>>,
    /// The memtables whose writes are in those tables.
    pub flushed: Vec<(KeyspaceId, Arc<Memtable>)>,
}

impl VersionEdit {
    pub fn of(changes: impl IntoIterator<Item = Change>) -> Self {
        Self { changes: changes.into_iter().collect(), ..Self::default() }
    }

    pub fn add_tables(
        &mut self,
        keyspace: KeyspaceId,
        run: RunId,
        tables: impl IntoIterator<Item = Arc<Table>>,
    ) {
        for table in tables {
            self.changes.push(Change::AddTable { keyspace, run, table: table.meta.clone() });
            self.tables.push(table);
        }
    }

    pub fn remove_table(&mut self, keyspace: KeyspaceId, run: RunId, table: &Table) {
        self.changes.push(Change::RemoveTable { keyspace, run, start: table.span().start.clone() });
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Numbering {
    /// Above every file's number.
    pub next_file: u64,
    /// At or above every sequence number in a table.
    pub last_seq: SeqNo,
    /// Ids are never used twice, so the log's writes to a dropped keyspace go nowhere.
    pub next_keyspace: KeyspaceId,
    /// The number of the pin file that stands for this version, or 0 if it has none.
    pub pin: u64,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most changes are of the large kind")]
pub(crate) enum Change {
    Identity(Identity),
    Numbering(Numbering),
    Clock(Vec<Peak>),
    SetLog(LogMeta),
    RemoveLog(u64),
    /// Creates, renames or configures a keyspace.
    SetKeyspace {
        keyspace: KeyspaceId,
        name: String,
        options: KeyspaceOptions,
    },
    DropKeyspace(KeyspaceId),
    AddTable {
        keyspace: KeyspaceId,
        run: RunId,
        table: TableMeta,
    },
    /// Names a table by its least key.
    RemoveTable {
        keyspace: KeyspaceId,
        run: RunId,
        start: Bytes,
    },
    /// The store makes no file until the next edit.
    Closed,
}

impl Change {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let put_run = |out: &mut Vec<u8>, keyspace: &KeyspaceId, run: &RunId| {
            put_varints(out, [(*keyspace).into(), run.level.into(), run.number.0]);
        };
        match self {
            Self::Identity(it) => {
                put_field(out, change::IDENTITY, |out| put_varints(out, [it.store_id, it.seed.0]))
            }
            Self::Numbering(it) => put_field(out, change::NUMBERING, |out| {
                put_varints(out, [it.next_file, it.last_seq, it.next_keyspace.into(), it.pin]);
            }),
            Self::Clock(peaks) => put_field(out, change::CLOCK, |out| {
                put_varint(out, peaks.len() as u64);
                put_varints(out, peaks.iter().flat_map(|peak| [peak.through, peak.time]));
            }),
            Self::SetLog(log) => put_field(out, change::SET_LOG, |out| {
                put_varint(out, log.number);
                put_optional(out, log.sealed_len);
            }),
            Self::RemoveLog(number) => {
                put_field(out, change::REMOVE_LOG, |out| put_varint(out, *number))
            }
            Self::SetKeyspace { keyspace, name, options } => {
                put_field(out, change::SET_KEYSPACE, |out| {
                    put_varint(out, (*keyspace).into());
                    put_bytes(out, name.as_bytes());
                    put_optional(out, options.filter_bits.map(f64::to_bits));
                    put_optional(out, options.compression.map(|compression| compression as u64));
                    put_optional(out, options.prefix_len.map(|len| len as u64));
                    if let Some(types) = options.types {
                        put_field(out, keyspace_field::TYPES, |out| put_varint(out, types));
                    }
                })
            }
            Self::DropKeyspace(id) => {
                put_field(out, change::DROP_KEYSPACE, |out| put_varint(out, (*id).into()))
            }
            Self::AddTable { keyspace, run, table } => put_field(out, change::ADD_TABLE, |out| {
                put_run(out, keyspace, run);
                table.encode(out);
            }),
            Self::RemoveTable { keyspace, run, start } => {
                put_field(out, change::REMOVE_TABLE, |out| {
                    put_run(out, keyspace, run);
                    put_bytes(out, start);
                })
            }
            Self::Closed => put_field(out, change::CLOSED, |_| ()),
        }
    }

    pub fn decode_all(edit: &[u8]) -> Result<Vec<Self>, Damage> {
        let mut changes = Vec::new();
        Decoder(edit).fields(|tag, input| {
            changes.push(match tag {
                change::IDENTITY => Self::Identity(Identity {
                    store_id: input.varint()?,
                    seed: HashSeed(input.varint()?),
                }),
                change::NUMBERING => Self::Numbering(Numbering {
                    next_file: input.count()?,
                    last_seq: input.varint()?,
                    next_keyspace: input.number()?,
                    pin: input.count()?,
                }),
                change::CLOCK => Self::Clock(
                    input.list(|it| Ok(Peak { through: it.varint()?, time: it.varint()? }))?,
                ),
                change::SET_LOG => {
                    Self::SetLog(LogMeta { number: input.count()?, sealed_len: input.optional()? })
                }
                change::REMOVE_LOG => Self::RemoveLog(input.count()?),
                change::SET_KEYSPACE => decode_keyspace(input)?,
                change::DROP_KEYSPACE => Self::DropKeyspace(input.number()?),
                change::ADD_TABLE => Self::AddTable {
                    keyspace: input.number()?,
                    run: decode_run(input)?,
                    table: TableMeta::decode(input)?,
                },
                change::REMOVE_TABLE => Self::RemoveTable {
                    keyspace: input.number()?,
                    run: decode_run(input)?,
                    start: Bytes::copy_from_slice(input.bytes()?),
                },
                change::CLOSED => Self::Closed,
                _ => return skip_or_refuse(tag),
            });
            input.fields(|tag, _| skip_or_refuse(tag))
        })?;
        Ok(changes)
    }
}

fn decode_run(input: &mut Decoder) -> Result<RunId, Damage> {
    let run = RunId { level: input.number()?, number: Reverse(input.count()?) };
    let exists = run.level == 0 || (run.level <= LAST_LEVEL && run.number.0 == 0);
    exists.then_some(run).ok_or("a table is in no level")
}

fn decode_keyspace(input: &mut Decoder) -> Result<Change, Damage> {
    let keyspace = input.number()?;
    let name = str::from_utf8(input.bytes()?).map_err(|_| "a keyspace's name is not UTF-8")?.into();
    let mut options = KeyspaceOptions {
        filter_bits: input.optional()?.map(f64::from_bits),
        compression: input
            .optional()?
            .map(|it| Compression::from_stored(it.min(255) as u8))
            .transpose()?,
        prefix_len: input.optional()?.map(|len| len as usize),
        types: None,
    };
    input.fields(|tag, field| match tag {
        keyspace_field::TYPES => field.varint().map(|types| options.types = Some(types)),
        _ => skip_or_refuse(tag),
    })?;
    options.check().map_err(|_| "a keyspace's settings are out of range")?;
    Ok(Change::SetKeyspace { keyspace, name, options })
}
