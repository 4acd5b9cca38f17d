//! The file `MANIFEST`: one edit that describes the whole store, and then each edit since.
//!
//! ```text
//! header  │ magic: 8 │ version: u32 │ crc32 │ synced length: u64 │ crc32 │
//! record  │ len: u32 │ serial number: u64 │ edit │ crc32 │
//! ```
//!
//! Each record is synced before anything relies on it, so only the last can be torn. The synced
//! length is overwritten afterwards, and tells a torn tail from damage or a file that was cut short.
//! It can be torn itself, and is then ignored.
//!
//! Once the edits outweigh the first record, the file is replaced by a new one. It also is for
//! a writer's first edit, since after a crash nobody knows how much of the old file is on the
//! disk, and at a close, so that a closed store's manifest has no tail to be in doubt about.

use std::io::ErrorKind;

use byteorder::{ByteOrder, LittleEndian};

use super::edit::Change;
use super::manifest::Manifest;
use crate::base::codec::{Damage, Decoder};
use crate::base::error::{Error, Result};
use crate::base::format::FORMAT_VERSION;
use crate::env::fs::{Dir, Name, OpenFile};
use crate::v1;

const MAGIC: &[u8; 8] = b"sieveMAN";
const SYNCED_LEN_AT: usize = 16;
const HEADER_LEN: usize = 28;
pub(crate) const NOT_A_MANIFEST: Damage = "the file does not start as a manifest does";
const UNSOUND: Damage = "the manifest fails its checksum";

/// The CRC-32 of any bytes that end in their own. Going on from it makes each checksum that of the
/// whole file so far, which is what release 0.1 checks before it looks at the version.
const AFTER_A_CHECKSUM: u32 = 0x2144_df1c;

fn with_checksum(mut bytes: Vec<u8>, so_far: u32) -> Vec<u8> {
    let mut crc = crc32fast::Hasher::new_with_initial(so_far);
    crc.update(&bytes);
    bytes.extend(crc.finalize().to_le_bytes());
    bytes
}

fn is_sound(bytes: &[u8], so_far: u32) -> bool {
    let mut crc = crc32fast::Hasher::new_with_initial(so_far);
    crc.update(bytes);
    crc.finalize() == AFTER_A_CHECKSUM
}

fn synced_len(len: u64) -> Vec<u8> {
    with_checksum(len.to_le_bytes().into(), AFTER_A_CHECKSUM)
}

/// `None` if it is torn.
fn synced_len_in(header: &[u8]) -> Option<u64> {
    let field = header.get(SYNCED_LEN_AT..HEADER_LEN)?;
    is_sound(field, AFTER_A_CHECKSUM).then(|| LittleEndian::read_u64(field))
}

fn record(serial: u64, changes: impl Iterator<Item = Change>) -> Vec<u8> {
    let mut bytes = [&[0; 4][..], &serial.to_le_bytes()].concat();
    changes.for_each(|change| change.encode(&mut bytes));
    let len = bytes.len() as u32 + 4;
    LittleEndian::write_u32(&mut bytes, len);
    with_checksum(bytes, AFTER_A_CHECKSUM)
}

pub(crate) struct ManifestFile {
    pub manifest: Manifest,
    /// That of the latest record. It tells one version of the store from another.
    pub serial: u64,
    /// Whether all that was read of it is known to have been synced.
    pub is_synced: bool,
    /// It tells one file from the next that has the same name.
    first_serial: u64,
    /// Where the last record that was read ends.
    read_len: u64,
    /// `None` unless this process has written it.
    open: Option<Appender>,
}

struct Appender {
    file: OpenFile,
    len: u64,
    first_len: u64,
}

impl ManifestFile {
    /// One that is not on the disk yet.
    pub fn new(manifest: Manifest) -> Self {
        Self { manifest, serial: 0, is_synced: true, first_serial: 0, read_len: 0, open: None }
    }

    pub fn read(dir: &Dir) -> Result<Self> {
        Self::read_checking(dir, true)
    }

    /// What a damaged manifest seems to say, if it still parses. Any field may be wrong.
    pub fn read_unchecked(dir: &Dir) -> Option<Manifest> {
        Some(Self::read_checking(dir, false).ok()?.manifest)
    }

    fn read_checking(dir: &Dir, checks: bool) -> Result<Self> {
        let file = dir.open_file(Name::Manifest)?;
        // The header comes first: a live writer may add to the file, and then raise the synced length.
        let mut header = vec![0; file.size()?.min(HEADER_LEN as u64) as usize];
        file.read_at(&mut header, 0)?;
        if header.len() < 16 || (checks && !header.starts_with(MAGIC)) {
            return Err(file.corrupt(0, NOT_A_MANIFEST));
        }
        let mut bytes = header.clone();
        bytes.resize((file.size()? as usize).max(header.len()), 0);
        file.read_at(&mut bytes[header.len()..], header.len() as u64)?;

        let (mut this, mut end) = (Self::new(Manifest::default()), 0);
        let version = LittleEndian::read_u32(&bytes[8..]);
        let is_v1 = if checks { version == v1::VERSION } else { bytes[8] == 1 };
        if checks && !is_sound(if is_v1 { &bytes } else { &bytes[..SYNCED_LEN_AT] }, 0) {
            return Err(file.corrupt(0, UNSOUND));
        }
        Error::check_version(&file.path, if checks { version } else { FORMAT_VERSION })?;
        let replayed = match is_v1 {
            true => v1::manifest::as_edit(&bytes[12..bytes.len() - 4])
                .and_then(|edit| this.replay(&edit, |_| ())),
            false => this.replay_records(&bytes, &mut end, checks),
        };
        replayed
            .and_then(|()| this.manifest.check())
            .map_err(|what| file.corrupt(end as u64, what))?;
        // It has no serial number, and is replaced whenever it changes.
        this.serial +=
            if is_v1 { LittleEndian::read_u32(&bytes[bytes.len() - 4..]).into() } else { 0 };
        Ok(this)
    }

    /// `end` follows how far it has got.
    fn replay_records(
        &mut self,
        bytes: &[u8],
        end: &mut usize,
        checks: bool,
    ) -> Result<(), Damage> {
        let synced = synced_len_in(bytes);
        *end = HEADER_LEN.min(bytes.len());
        self.serial = bytes
            .get(HEADER_LEN + 4..HEADER_LEN + 12)
            .map_or(0, LittleEndian::read_u64)
            .wrapping_sub(1);
        (self.first_serial, self.read_len) = (self.serial.wrapping_add(1), *end as u64);
        while self.take_record(&bytes[*end..], checks, |_| ())? {
            *end = self.read_len as usize;
        }
        self.is_synced = synced == Some(*end as u64);
        let has_all = *end > HEADER_LEN
            && (!checks && synced.is_none() || *end as u64 >= synced.unwrap_or(0));
        let is_exact =
            !checks || !self.manifest.is_closed || (*end == bytes.len() && synced.is_some());
        if has_all && is_exact { Ok(()) } else { Err(UNSOUND) }
    }

    /// Replays the record at the start of `rest`. Returns `false` if that is a torn tail.
    fn take_record(
        &mut self,
        rest: &[u8],
        checks: bool,
        tell: impl FnMut(&Change),
    ) -> Result<bool, Damage> {
        let len = Decoder(rest).u32().ok().filter(|&len| len >= 16);
        let Some(record) = len.and_then(|len| rest.get(..len as usize)) else { return Ok(false) };
        let serial = LittleEndian::read_u64(&record[4..]);
        // A torn tail can show bytes of an earlier manifest, but not with the next serial number.
        if checks && !(is_sound(record, AFTER_A_CHECKSUM) && serial == self.serial.wrapping_add(1))
        {
            return Ok(false);
        }
        // A record that is refused is not passed, so it is refused again and never skipped.
        self.replay(&record[12..record.len() - 4], tell)?;
        (self.serial, self.read_len) = (serial % (1 << 62), self.read_len + record.len() as u64);
        Ok(true)
    }

    /// Takes in what a writer has recorded since the last read, and appends that to `changes`.
    pub fn read_on(&mut self, dir: &Dir, changes: &mut Vec<Change>) -> Result<()> {
        let (file, mut front) = (dir.open_file(Name::Manifest)?, [0; HEADER_LEN + 12]);
        file.read_at(&mut front, 0)?;
        let (first_serial, size) = (LittleEndian::read_u64(&front[HEADER_LEN + 4..]), file.size()?);
        if self.read_len == 0 || self.first_serial != first_serial || size < self.read_len {
            let new = Self::read(dir)?;
            if new.manifest.identity != self.manifest.identity {
                return Err(file.corrupt(0, "this is now another store's manifest"));
            }
            if new.serial != self.serial {
                changes.extend(new.manifest.changes_since(&self.manifest));
            }
            *self = new;
            return Ok(());
        }
        let (start, mut tail) = (self.read_len, vec![0; (size - self.read_len) as usize]);
        file.read_at(&mut tail, start)?;
        let mut tell = |change: &Change| changes.push(change.clone());
        while self
            .take_record(&tail[(self.read_len - start) as usize..], true, &mut tell)
            .map_err(|what| file.corrupt(self.read_len, what))?
        {}
        let has_all = self.read_len >= synced_len_in(&front).unwrap_or(0);
        if has_all { Ok(()) } else { Err(file.corrupt(self.read_len, UNSOUND)) }
    }

    pub fn bytes(&self) -> u64 {
        self.open.as_ref().map_or(self.read_len, |open| open.len)
    }

    fn replay(&mut self, edit: &[u8], mut tell: impl FnMut(&Change)) -> Result<(), Damage> {
        Change::decode_all(edit)?.into_iter().try_for_each(|change| {
            tell(&change);
            self.manifest.apply(change)
        })
    }

    /// Makes `changes` durable. The files that they list must be durable already.
    ///
    /// The file may grow by `slack` bytes more than its first record. A failure that leaves it open
    /// whether the changes were made is passed through `in_doubt`. After any other, they were not.
    pub fn record(
        &mut self,
        dir: &Dir,
        changes: &[Change],
        slack: u64,
        in_doubt: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let is_closing = matches!(changes.last(), Some(Change::Closed));
        let Some(open) =
            self.open.as_mut().filter(|it| it.len < 2 * it.first_len + slack && !is_closing)
        else {
            let mut manifest = self.manifest.clone();
            apply_own(&mut manifest, changes);
            return self.replace(dir, manifest, in_doubt);
        };
        let record = record(self.serial + 1, changes.iter().cloned());
        // A record that ran out of room is not whole, and the next one will overwrite it.
        let written = open.file.write_at(&record, open.len);
        written.map_err(|error| if error.is_lack_of_room() { error } else { in_doubt(error) })?;
        open.len += record.len() as u64;
        let synced = open.file.sync();
        synced
            .and_then(|()| open.file.write_at(&synced_len(open.len), SYNCED_LEN_AT as u64))
            .map_err(in_doubt)?;
        self.serial += 1;
        apply_own(&mut self.manifest, changes);
        Ok(())
    }

    /// Makes `changes` in memory alone. They reach the disk with the next ones that are recorded.
    pub fn amend(&mut self, changes: &[Change]) {
        self.open = None;
        apply_own(&mut self.manifest, changes);
    }

    fn replace(
        &mut self,
        dir: &Dir,
        manifest: Manifest,
        in_doubt: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let record = record(self.serial + 1, manifest.as_changes());
        let len = (HEADER_LEN + record.len()) as u64;
        let header = with_checksum([&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat(), 0);
        if dir.has(Name::NextManifest)? {
            dir.remove(Name::NextManifest)?;
        }
        let mut file = dir.create_file(Name::NextManifest)?;
        let written = file.write_at(&[header, synced_len(len), record].concat(), 0);
        if let Err(error) = written.and_then(|()| file.sync()) {
            drop(file);
            // On a full disk, it has taken the last byte.
            let _ = dir.remove(Name::NextManifest);
            return Err(error);
        }
        self.open = None;
        let renamed = dir.rename(Name::NextManifest, Name::Manifest);
        renamed.map_err(|error| {
            if error.is_io(ErrorKind::ResourceBusy) { error } else { in_doubt(error) }
        })?;
        dir.sync().map_err(in_doubt)?;
        file.path = dir.join(Name::Manifest);
        let open = (!manifest.is_closed).then_some(Appender { file, len, first_len: len });
        *self = Self { manifest, serial: self.serial + 1, open, ..Self::new(Manifest::default()) };
        Ok(())
    }

    /// Lets go of the file.
    pub fn close(&mut self) {
        self.open = None;
    }
}

fn apply_own(manifest: &mut Manifest, changes: &[Change]) {
    changes.iter().for_each(|change| manifest.apply(change.clone()).expect("our own edits fit"));
}
