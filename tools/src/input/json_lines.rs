//! One JSON object a line. Fields are borrowed from the line, so numbers keep their digits.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::row::{Row, Wanted, list_names, push_cell, same_name};
use crate::args::Spelling;

/// Whether a file with this first line holds JSON objects, and not keys in braces.
pub fn starts_object(line: &[u8]) -> bool {
    line.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's fields in order, their values unparsed.
struct Object<'a>(Vec<(Str<'a>, &'a RawValue)>);

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

impl<'a> Object<'a> {
    fn parse(line: &'a str) -> Result<Self> {
        ensure!(
            !line.starts_with('[') && line != "{",
            "expected one whole JSON object on each line; `jq -c` writes that (`jq -c '.[]'` for an array)"
        );
        let mut json = serde_json::Deserializer::from_str(line);
        let object = json.deserialize_map(Self(Vec::new()));
        object.and_then(|object| json.end().map(|()| object)).map_err(|error| {
            anyhow!("bad JSON: {}", error.to_string().replace("at line 1 column", "at column"))
        })
    }

    /// The field `name`, and whether it was found as `name_hex`.
    fn find(&self, name: &str) -> Option<(&'a str, bool)> {
        let find = |same: &dyn Fn(&str) -> bool, hex| {
            self.0.iter().find(|(Str(field), _)| same(field)).map(|(_, raw)| (raw.get(), hex))
        };
        find(&|field| field == name, false)
            .or_else(|| find(&|field| field.strip_suffix("_hex") == Some(name), true))
            .or_else(|| find(&|field| same_name(field, name), false))
    }

    fn missing(&self, name: &str, option: &str) -> String {
        let names = list_names(self.0.iter().map(|(Str(name), _)| name));
        format!("there is no field \"{name}\"; choose one with {option}. This row has {names}")
    }
}

pub struct JsonLines {
    wanted: Wanted,
    spelling: Spelling,
}

impl JsonLines {
    pub fn new(wanted: Wanted, spelling: Spelling) -> Self {
        Self { wanted, spelling }
    }

    pub fn parse(&self, line: &str, row: &mut Row) -> Result<()> {
        let line = line.trim_ascii();
        let (object, wanted) = (Object::parse(line)?, &self.wanted);
        let key = object.find(&wanted.key).with_context(|| object.missing(&wanted.key, "--key"))?;
        if key.0.starts_with(['n', '[', '{']) {
            bail!("the key, \"{}\", is not a string or a number", wanted.key);
        }
        self.push(&mut row.key, key)?;
        match wanted.value.as_deref().map(|name| (name, object.find(name))) {
            Some((_, Some(value))) => self.push(&mut row.value, value)?,
            Some((name, None)) if !wanted.value_is_optional => {
                bail!(object.missing(name, "--value"))
            }
            _ => row.value.extend_from_slice(line.as_bytes()),
        }
        Ok(())
    }

    /// Appends a string's text, or any other value as it is written.
    fn push(&self, target: &mut Vec<u8>, (raw, hex): (&str, bool)) -> Result<()> {
        let text = match raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"')) {
            Some(plain) if memchr::memchr(b'\\', plain.as_bytes()).is_none() => plain.into(),
            Some(_) => serde_json::from_str::<Str>(raw).context("bad JSON string")?.0,
            None => raw.into(),
        };
        push_cell(target, &text, Spelling { hex: hex || self.spelling.hex })
    }
}
