//! Sends the files of a folder as one stream of bytes, through a buffer of fixed size.
//!
//! ```text
//! stream   "sieve-raft-1"  file count: u32  checksum  file …
//! file     name length: u8  name  length: u64  checksum  contents  checksum
//! ```
//!
//! Numbers are little-endian. Each checksum is the CRC-32 of all before it except other checksums,
//! so a name or a length is checked before it is used, and no file can be left out.

use std::io::{self, ErrorKind, Read, Write};

use crc32fast::Hasher;

use super::disk::failed_to;
use super::home::Folder;
use crate::codec::invalid;

const MAGIC: &[u8; 12] = b"sieve-raft-1";
const MAX_FILES: u32 = 1 << 20;
const BUFFER_LEN: u64 = 256 << 10;

/// Whether `name` is that of a file directly within a directory, on every system.
fn is_plain(name: &str) -> bool {
    let is_special = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
    // Windows drops dots and spaces from the end of a name. This also rules out `.` and `..`.
    (1..=255).contains(&name.len())
        && !name.contains(is_special)
        && !name.ends_with(['.', ' '])
        && !is_windows_device(name)
}

/// On Windows these names mean a device in every directory, whatever their case or extension.
fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    match stem.strip_prefix("COM").or(stem.strip_prefix("LPT")) {
        Some(port) => port.chars().count() == 1 && port.chars().all(char::is_numeric),
        None => ["CON", "CONIN$", "CONOUT$", "PRN", "AUX", "NUL"].contains(&&*stem),
    }
}

/// Moves `len` bytes from `read` to `write`.
fn copy(
    mut len: u64,
    mut read: impl FnMut(&mut [u8]) -> io::Result<()>,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; len.min(BUFFER_LEN) as usize];
    while len > 0 {
        let piece = &mut buffer[..len.min(BUFFER_LEN) as usize];
        read(piece)?;
        write(piece)?;
        len -= piece.len() as u64;
    }
    Ok(())
}

pub(super) fn send(folder: &Folder, output: &mut dyn Write) -> io::Result<()> {
    let disk = &folder.home.disk;
    let mut names = disk.list(&folder.path).map_err(failed_to("list", &folder.path))?;
    names.sort();
    let mut stream = Checked { stream: output, sum: Hasher::new() };
    stream.put(MAGIC)?;
    stream.put(&(names.len() as u32).to_le_bytes())?;
    stream.put_checksum()?;
    for name in names {
        let path = folder.path.join(&name);
        let name = name.to_str().filter(|name| is_plain(name));
        let name = name.ok_or_else(|| invalid(format!("cannot send the name of {path:?}")))?;
        let (mut file, len) = disk.open(&path).map_err(failed_to("open", &path))?;
        stream.put(&[&[name.len() as u8], name.as_bytes(), &len.to_le_bytes()].concat())?;
        stream.put_checksum()?;
        let read = |piece: &mut [u8]| file.read_exact(piece).map_err(failed_to("read", &path));
        copy(len, read, |piece| stream.put(piece))?;
        stream.put_checksum()?;
    }
    stream.stream.flush()
}

/// Creates `folder` and fills it, durably.
pub(super) fn receive(folder: &Folder, input: &mut dyn Read) -> io::Result<()> {
    let disk = &folder.home.disk;
    let mut stream = Checked { stream: input, sum: Hasher::new() };
    if stream.array()? != *MAGIC {
        return Err(invalid("this is no snapshot, or is one from a later release"));
    }
    let count = u32::from_le_bytes(stream.array()?);
    stream.check("its header")?;
    if count > MAX_FILES {
        return Err(invalid(format!("the snapshot has {count} files; the limit is {MAX_FILES}")));
    }
    disk.create_dir(&folder.path).map_err(failed_to("create", &folder.path))?;
    for _ in 0..count {
        let mut name = vec![0; u8::from_le_bytes(stream.array()?).into()];
        stream.fill(&mut name)?;
        let len = u64::from_le_bytes(stream.array()?);
        stream.check("a file's header")?;
        let Some(name) = str::from_utf8(&name).ok().filter(|name| is_plain(name)) else {
            let name = name.escape_ascii();
            return Err(invalid(format!(
                "the snapshot has a file with the unsafe name \"{name}\""
            )));
        };
        let path = folder.path.join(name);
        let mut file = disk.create(&path).map_err(failed_to("create", &path))?;
        let write = |piece: &[u8]| file.write_all(piece).map_err(failed_to("write", &path));
        copy(len, |piece| stream.fill(piece), write)?;
        stream.check(name)?;
        file.sync().map_err(failed_to("sync", &path))?;
    }
    for dir in [&folder.path, &folder.home.path] {
        disk.sync_dir(dir).map_err(failed_to("sync", dir))?;
    }
    Ok(())
}

/// Creates `target` as a durable copy of `source`, which may be on another disk.
pub(super) fn duplicate(source: &Folder, target: &Folder) -> io::Result<()> {
    let (mut input, mut output) = io::pipe()?;
    std::thread::scope(|scope| {
        let sender = scope.spawn(move || send(source, &mut output));
        let received = receive(target, &mut input);
        // The sender is left to finish, so that an error of its own is the cause of any other.
        io::copy(&mut input, &mut io::sink())?;
        sender.join().expect("sending does not panic").and(received)
    })
}

/// A stream, with the checksum of what has passed through it.
struct Checked<S> {
    stream: S,
    sum: Hasher,
}

impl Checked<&mut dyn Write> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sum.update(bytes);
        self.stream.write_all(bytes)
    }

    fn put_checksum(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.sum.clone().finalize().to_le_bytes())
    }
}

impl Checked<&mut dyn Read> {
    fn fill_unsummed(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.stream.read_exact(bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the snapshot is cut short"),
            _ => error,
        })
    }

    fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.fill_unsummed(bytes).map(|()| self.sum.update(bytes))
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn check(&mut self, what: &str) -> io::Result<()> {
        let mut stated = [0; 4];
        self.fill_unsummed(&mut stated)?;
        if u32::from_le_bytes(stated) != self.sum.clone().finalize() {
            return Err(invalid(format!("the snapshot is damaged: {what} fails its checksum")));
        }
        Ok(())
    }
}
