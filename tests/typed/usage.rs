//! Typed keyspaces in batches, transactions, snapshots and watchers, and with bad input.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sievedb::{Error, Event, Expiry};

use crate::{Message, all, message, new_store};

#[test]
fn batches_snapshots_and_transactions_take_typed_keyspaces() {
    let db = new_store();
    let mail = db.typed::<(u32, u32), Message>("mail").unwrap();
    let codes = db.typed::<String, u32>("codes").unwrap();
    let mut batch = db.batch();
    mail.insert_in(&mut batch, &(7, 1), &message(1));
    mail.insert_in(&mut batch, &(8, 1), &message(2));
    codes.insert_with_ttl_in(&mut batch, "ada", &4938, Duration::from_secs(3600));
    batch.commit().unwrap();
    assert_eq!(codes.get("ada").unwrap(), Some(4938));
    let expiry = codes.raw().expiry(codes.encode_key("ada").unwrap()).unwrap();
    assert!(matches!(expiry, Some(Expiry::At(_))));

    let (before, mut tx) = (db.snapshot(), db.begin());
    mail.remove_in(&mut tx, &(7, 1));
    mail.insert_in(&mut tx, &(7, 2), &message(3));
    assert_eq!(all(mail.prefix_in(&tx, &(7,))), [((7, 2), message(3))]);
    mail.insert(&(7, 9), &message(4)).unwrap();
    assert!(matches!(tx.commit(), Err(Error::Conflict)));

    mail.remove_prefix(&(7,)).unwrap();
    assert_eq!(all(mail.iter().keys()), [(8, 1)]);
    mail.remove_range((8, 0)..).unwrap();
    assert!(!mail.contains_key(&(8, 1)).unwrap());
    assert_eq!(mail.get_in(&before, &(7, 1)).unwrap(), Some(message(1)));
    assert_eq!(mail.range_in(&before, ..).try_count().unwrap(), 2);
}

#[tokio::test]
async fn a_watcher_hears_of_its_prefix_alone() {
    let db = new_store();
    let mail = db.typed::<(u32, u32), Message>("mail").unwrap();
    let mut changes = mail.watch(&(7,));
    mail.insert_async(&(8, 1), &message(1)).await.unwrap();
    mail.insert_async(&(7, 1), &message(2)).await.unwrap();
    let events = changes.next_async().await.unwrap().unwrap().events;
    let [Event::Insert { key, value, .. }] = &events[..] else { panic!("{events:?}") };
    assert_eq!(mail.decode_key(key).unwrap(), (7, 1));
    assert_eq!(mail.decode_value(value).unwrap(), message(2));
}

#[test]
fn values_can_use_any_of_serdes_attributes() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Record {
        Note {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            title: Option<String>,
            #[serde(flatten)]
            rest: BTreeMap<String, serde_json::Value>,
        },
    }
    let records = new_store().typed::<u8, Record>("records").unwrap();
    let rest = [("tags".into(), serde_json::json!([1, "two", null]))].into();
    let record = Record::Note { title: None, rest };
    records.insert(&1, &record).unwrap();
    assert_eq!(records.get(&1).unwrap(), Some(record));
}

#[test]
fn a_key_that_could_not_be_read_back_fails_its_whole_commit() {
    let db = new_store();
    let odd = db.typed::<serde_json::Value, ()>("odd").unwrap();
    for key in [serde_json::json!({ "a": 1 }), serde_json::json!(1)] {
        let mut batch = db.batch();
        batch.insert(&db, "other", "");
        odd.insert_in(&mut batch, &key, &());
        assert!(matches!(batch.commit(), Err(Error::InvalidArgument(_))));
        assert!(matches!(odd.insert(&key, &()), Err(Error::InvalidArgument(_))));
    }
    assert!(!db.contains_key("other").unwrap());
    assert!(odd.range(serde_json::json!({})..).keys().next().unwrap().is_err());
}

#[test]
fn cut_or_padded_bytes_give_errors() {
    type Key = (u64, String, Vec<u16>, Option<char>);
    let typed = new_store().typed::<Key, Message>("it").unwrap();
    let key = typed.encode_key(&(1, "a longer string".into(), vec![1, 2], Some('x'))).unwrap();
    let value = typed.encode_value(&message(500)).unwrap();
    let spoil = |bytes: &[u8]| {
        let cuts = (0..bytes.len()).map(|len| bytes[..len].to_vec());
        Vec::from_iter(cuts.chain([[bytes, &[0]].concat()]))
    };
    for bytes in spoil(&key) {
        assert!(matches!(typed.decode_key(&bytes), Err(Error::Malformed { .. })));
    }
    for bytes in spoil(&value) {
        assert!(matches!(typed.decode_value(&bytes), Err(Error::Malformed { .. })));
    }

    typed.raw().ingest([(&key[..1], &value), (&key, &value)]).unwrap();
    let mut entries = typed.iter();
    assert!(entries.next().unwrap().is_err() && entries.next().is_none());
}

#[test]
fn a_type_with_two_forms_is_read_back_from_within_any_enum_or_flattened_field() {
    use std::net::IpAddr;
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(tag = "kind")]
    enum Event {
        Login { from: IpAddr },
    }
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Line {
        host: IpAddr,
        #[serde(flatten)]
        event: Event,
    }
    let (log, host) = (new_store().typed::<u8, Line>("log").unwrap(), IpAddr::from([192, 0, 2, 1]));
    let line = Line { host, event: Event::Login { from: host } };
    log.insert(&1, &line).unwrap();
    assert_eq!(log.get(&1).unwrap(), Some(line));
}
