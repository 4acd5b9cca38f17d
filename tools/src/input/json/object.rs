//! Takes a row from one JSON object. Fields are borrowed from the text, so numbers keep their digits.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::args::Spelling;
use crate::input::row::{Row, Value, Wanted, list_names, push_cell, same_name};
use crate::{escape, interchange};

/// A list of tiny fields takes many times the memory of their text.
const MAX_FIELDS: usize = 1 << 20;

#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's fields in order, their values unparsed.
struct Object<'a>(Vec<(Str<'a>, &'a RawValue)>);

/// A field's value, and whether its name ended in `_hex`.
#[derive(Clone, Copy)]
struct Field<'a> {
    raw: &'a str,
    hex: bool,
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            if self.0.len() == MAX_FIELDS {
                return Err(A::Error::custom("the object has over a million fields"));
            }
            self.0.push(field);
        }
        Ok(self)
    }
}

impl<'a> Object<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let mut json = serde_json::Deserializer::from_str(text);
        let object = json.deserialize_map(Self(Vec::new()));
        object.and_then(|object| json.end().map(|()| object)).map_err(|error| {
            anyhow!("bad JSON: {}", error.to_string().replace("at line 1 column", "at column"))
        })
    }

    /// The one field whose name passes `is_wanted`.
    fn only(&self, is_wanted: impl Fn(&str) -> bool, hex: bool) -> Result<Option<Field<'a>>> {
        let mut found = self.0.iter().filter(|(Str(name), _)| is_wanted(name));
        let first = found.next().map(|(_, raw)| Field { raw: raw.get(), hex });
        if let Some((Str(name), _)) = found.next() {
            bail!("the object has more than one field \"{name}\"");
        }
        Ok(first)
    }

    fn exact(&self, name: &str) -> Result<Option<Field<'a>>> {
        self.only(|field| field == name, false)
    }

    /// The field `name` or `name_hex`. Failing that, `a.b` is the field `b` within the field `a`.
    fn find(&self, name: &str) -> Result<Option<Field<'a>>> {
        let mut found = self.exact(name)?;
        if found.is_none() {
            found = self.only(|field| field.strip_suffix("_hex") == Some(name), true)?;
        }
        if found.is_none() {
            found = self.only(|field| same_name(field, name), false)?;
        }
        let Some((outer, inner)) = name.split_once('.').filter(|_| found.is_none()) else {
            return Ok(found);
        };
        match self.find(outer)? {
            Some(Field { raw, .. }) if raw.starts_with('{') => Self::parse(raw)?.find(inner),
            _ => Ok(None),
        }
    }

    fn require(&self, name: &str, option: &str) -> Result<Field<'a>> {
        self.find(name)?.with_context(|| {
            let names = list_names(self.0.iter().map(|(Str(name), _)| name));
            let hint = self.inner_list().map(|list| {
                let list = escape::brief(list);
                format!(". If the rows are in \"{list}\", take that array out first, as jq can")
            });
            format!(
                "there is no field \"{name}\"; choose one with {option}. This row has {names}{}",
                hint.unwrap_or_default()
            )
        })
    }

    /// The first field that is an array of objects. Many files wrap their rows in one.
    fn inner_list(&self) -> Option<&str> {
        let is_list =
            |raw: &str| raw.strip_prefix('[').is_some_and(|it| it.trim_start().starts_with('{'));
        self.0.iter().find(|(_, raw)| is_list(raw.get())).map(|(Str(name), _)| &**name)
    }

    /// Takes the fields that `export` adds.
    fn take_export_fields(&self, row: &mut Row) -> Result<()> {
        if let Some(name) = self.exact("keyspace")?.filter(|it| it.raw != "null") {
            row.keyspace = Some(name.text()?.into());
        }
        if let Some(time) = self.exact("expires")?.filter(|it| it.raw != "null") {
            row.expires = Some(interchange::read_time(&time.text()?)?);
        }
        Ok(())
    }
}

impl<'a> Field<'a> {
    /// A string's text, or any other value as it is written.
    fn text(self) -> Result<Cow<'a, str>> {
        Ok(match self.raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"')) {
            Some(plain) if memchr::memchr(b'\\', plain.as_bytes()).is_none() => plain.into(),
            Some(_) => serde_json::from_str::<Str>(self.raw).context("bad JSON string")?.0,
            None => self.raw.into(),
        })
    }

    fn push_key(self, wanted: &Wanted, part: usize, row: &mut Row) -> Result<()> {
        let (name, text) = (&wanted.keys[part], self.text()?);
        let is_scalar = !self.raw.starts_with(['n', '[', '{']);
        ensure!(is_scalar, "the key, \"{name}\", is not a string or a number");
        // A store may hold the empty key, so an export may.
        ensure!(
            wanted.is_default || !text.trim_ascii().is_empty(),
            "the key, \"{name}\", is empty"
        );
        wanted.push_key(&mut row.key, part, &text, self.hex)
    }
}

/// Takes an element of an array that is no object, and so can only be a key.
pub fn parse_key(raw: &str, wanted: &Wanted, row: &mut Row) -> Result<()> {
    ensure!(wanted.is_default, "this element is not an object, so it has no fields");
    Field { raw, hex: false }.push_key(wanted, 0, row)
}

pub fn parse(text: &str, wanted: &Wanted, row: &mut Row) -> Result<()> {
    let object = Object::parse(text)?;
    if wanted.is_default
        && let Some(settings) = object.exact("settings")?
        && object.find("key")?.is_none()
    {
        row.settings = Some(serde_json::from_str(settings.raw).context("bad settings")?);
        return object.take_export_fields(row);
    }
    for (part, name) in wanted.keys.iter().enumerate() {
        object.require(name, "--key")?.push_key(wanted, part, row)?;
    }
    let value = match &wanted.value {
        Value::Nothing => return Ok(()),
        Value::WholeRow => None,
        Value::Column(name) => Some(object.require(name, "--value")?),
        Value::ColumnOrRow(name) => object.find(name)?,
    };
    let Some(value) = value else {
        row.value.extend_from_slice(text.as_bytes());
        return Ok(());
    };
    push_cell(&mut row.value, &value.text()?, Spelling { hex: value.hex || wanted.spelling.hex })?;
    if wanted.is_default && object.0.len() > 2 {
        object.take_export_fields(row)?;
    }
    Ok(())
}
