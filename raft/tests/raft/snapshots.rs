//! Snapshots in transit, and the state machine's directory.

use std::fs;
use std::path::Path;

use openraft::storage::{RaftSnapshotBuilder, RaftStateMachine};
use sievedb::testing::SimFs;
use sievedb_raft::kv::{Op, StateMachine};

use crate::support::*;

async fn leader(disk: &SimFs) -> StateMachine {
    let mut machine = open_machine(disk).unwrap();
    let ops = [Op::insert("ada", "1815"), expiring("code", "493817", 60)];
    apply(&mut machine, [entry(9, 1000, ops)]).await;
    machine
}

async fn follower(disk: &SimFs) -> StateMachine {
    let mut machine = open_machine(disk).unwrap();
    apply(&mut machine, [entry(0, 5, [Op::insert("old", "state")])]).await;
    machine
}

/// A stream with these files and valid checksums.
fn archive(files: &[(Vec<u8>, Vec<u8>)]) -> Vec<u8> {
    let mut parts = vec![[&b"sieve-raft-1"[..], &(files.len() as u32).to_le_bytes()].concat()];
    for (name, bytes) in files {
        parts.push([&[name.len() as u8], &name[..], &(bytes.len() as u64).to_le_bytes()].concat());
        parts.push(bytes.clone());
    }
    let mut sum = crc32fast::Hasher::new();
    let checked = |part: Vec<u8>| {
        sum.update(&part);
        [part, sum.clone().finalize().to_le_bytes().into()].concat()
    };
    parts.into_iter().flat_map(checked).collect()
}

#[tokio::test]
async fn an_install_replaces_keys_and_time_and_old_files_go_with_their_last_reader() {
    let (mut leader, disk) = (leader(&SimFs::new(0)).await, SimFs::new(0));
    let (snapshot, expected) = (leader.build_snapshot().await.unwrap(), contents(&leader));
    // Neither later writes nor a later snapshot disturb one that is being sent.
    apply(&mut leader, [entry(10, 2000, [Op::insert("ada", "later")])]).await;
    leader.build_snapshot().await.unwrap();

    let mut follower = follower(&disk).await;
    let before = follower.view().unwrap();
    install(&mut follower, &stream_of(&snapshot)).await.unwrap();
    assert_eq!(contents(&follower), expected);
    assert_eq!(follower.view().unwrap().applied().unwrap(), Some(log_id(1, 9)));
    assert_eq!(before.get("old").unwrap().unwrap().bytes, "state");
    assert_eq!(folders(&disk), 3);
    drop(before);
    assert_eq!(folders(&disk), 2);

    // The leader's later time did not come along.
    apply(&mut follower, [entry(10, 1059, [])]).await;
    assert_eq!(contents(&follower), expected);
    apply(&mut follower, [entry(11, 1060, [])]).await;
    assert_eq!(contents(&follower).len(), 1);
}

#[tokio::test]
async fn a_snapshot_that_is_still_in_use_is_unchanged_by_installing_it() {
    let (mut leader, mut follower) = (leader(&SimFs::new(0)).await, follower(&SimFs::new(0)).await);
    let stream = stream_of(&leader.build_snapshot().await.unwrap());
    let received = follower.receive_snapshot(&stream[..]).unwrap();
    follower.install_snapshot(&received.meta, received.snapshot.clone()).await.unwrap();
    assert_eq!(contents(&follower), contents(&leader));
    apply(&mut follower, [entry(10, 0, [Op::insert("ada", "later")])]).await;
    assert!(stream_of(&received) == stream);
}

#[tokio::test]
async fn every_flipped_byte_and_every_early_end_is_refused() {
    let stream = stream_of(&leader(&SimFs::new(0)).await.build_snapshot().await.unwrap());
    let disk = SimFs::new(0);
    let follower = follower(&disk).await;
    let before = contents(&follower);
    for at in 0..stream.len() {
        let mut flipped = stream.clone();
        flipped[at] ^= 1 << (at % 8);
        assert_fails(follower.receive_snapshot(&flipped[..]), "snapshot");
        assert_fails(follower.receive_snapshot(&stream[..at]), "cut short");
    }
    assert_eq!((contents(&follower), folders(&disk)), (before, 1));
}

#[tokio::test]
async fn files_that_were_damaged_or_lost_on_the_sender_are_refused() {
    let disk = SimFs::new(0);
    let _snapshot = leader(&disk).await.build_snapshot().await.unwrap();
    let files = disk.files().into_iter().filter(|it| it.0.starts_with("/state/folder-1"));
    let name = |path: &Path| path.file_name().unwrap().as_encoded_bytes().to_vec();
    let files: Vec<_> = files.map(|(path, bytes)| (name(&path), bytes.to_vec())).collect();
    let follower = follower(&SimFs::new(0)).await;
    follower.receive_snapshot(&archive(&files)[..]).unwrap();

    let with_data: Vec<_> = (0..files.len()).filter(|&n| !files[n].1.is_empty()).collect();
    assert!(with_data.len() >= 3, "a manifest, and a table for each keyspace");
    for n in with_data {
        let mut changed = files.clone();
        changed[n].1[3] ^= 1;
        assert_fails(follower.receive_snapshot(&archive(&changed)[..]), "folder-");
        changed.remove(n);
        assert_fails(follower.receive_snapshot(&archive(&changed)[..]), "folder-");
    }
}

#[tokio::test]
async fn a_name_cannot_leave_its_folder_or_replace_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let machine = StateMachine::open(dir.path().join("state"), BUDGET).unwrap();
    let outside = dir.path().join("outside");
    let file = |name: &[u8]| (name.to_vec(), b"bytes".to_vec());
    let absolute = outside.as_os_str().as_encoded_bytes();
    for name in [absolute, b"../../outside", b"..\\x", b"c:x", b"..", b".", b"", b"a\0", b"\xff"] {
        assert_fails(machine.receive_snapshot(&archive(&[file(name)])[..]), "unsafe name");
    }
    assert_fails(
        machine.receive_snapshot(&archive(&[file(b"a"), file(b"a")])[..]),
        "cannot create",
    );
    assert_fails(machine.receive_snapshot(&archive(&[])[..]), "not a sievedb store");
    assert!(!outside.exists());
    assert_eq!(fs::read_dir(dir.path().join("state")).unwrap().count(), 2);
}

#[tokio::test]
async fn a_name_that_windows_takes_for_a_device_is_refused() {
    let machine = open_machine(&SimFs::new(0)).unwrap();
    let receive = |name: &str| machine.receive_snapshot(&archive(&[(name.into(), vec![1])])[..]);
    for name in ["NUL", "con", "aux.sst", "COM1", "lpt9 .wal"] {
        assert_fails(receive(name), "unsafe name");
    }
    for name in ["NULL", "COMMIT", "COM10"] {
        assert_fails(receive(name), "not a sievedb store");
    }
}

#[tokio::test]
async fn a_snapshot_must_be_what_it_is_announced_as() {
    let stream = stream_of(&leader(&SimFs::new(0)).await.build_snapshot().await.unwrap());
    let mut follower = follower(&SimFs::new(0)).await;
    let (before, mut received) =
        (contents(&follower), follower.receive_snapshot(&stream[..]).unwrap());
    received.meta.last_log_id = Some(log_id(1, 10));
    assert_fails(follower.install_snapshot(&received.meta, received.snapshot).await, "announced");
    assert_eq!(contents(&follower), before);
}

#[tokio::test]
async fn a_directory_that_is_foreign_in_use_or_damaged_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let (path, aside) = (dir.path().join("state"), dir.path().join("aside"));
    let open = || StateMachine::open(&path, BUDGET);
    let mut machine = open().unwrap();
    let mut leader = leader(&SimFs::new(0)).await;
    install(&mut machine, &stream_of(&leader.build_snapshot().await.unwrap())).await.unwrap();
    assert_fails(open(), "locked");
    drop(machine);
    assert_fails(StateMachine::open(dir.path(), BUDGET), "it holds other files");

    fs::rename(path.join("catalog"), &aside).unwrap();
    assert_fails(open(), "no catalog");
    fs::create_dir(path.join("catalog")).unwrap();
    assert_fails(open(), "has lost its record");
    fs::remove_dir_all(path.join("catalog")).unwrap();
    fs::rename(&aside, path.join("catalog")).unwrap();

    fs::rename(path.join("folder-1"), &aside).unwrap();
    assert_fails(open(), "folder-1");
    fs::rename(&aside, path.join("folder-1")).unwrap();
    assert_eq!(contents(&open().unwrap()), contents(&leader));
}
