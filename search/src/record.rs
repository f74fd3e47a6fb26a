//! The recall record as it lies in the spool: a marker, a length, a checksum, the ids, and the rest as JSON.

use crate::Id;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Ends with the format's version. It starts with a byte that UTF-8 never has, so no caller's text holds it.
const MARKER: [u8; 4] = [0xff, b'a', b'm', 1];
const FRAME: usize = 12;

#[derive(Debug, PartialEq)]
pub struct Record<'a> {
    pub id: Id,
    pub shown: Cow<'a, [Id]>,
    pub search: Search<'a>,
}

/// Who searched and how. Times are PostgreSQL's microseconds.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Search<'a> {
    pub tenant: i64,
    #[serde(borrow)]
    pub actor: Cow<'a, str>,
    #[serde(borrow)]
    pub access: Cow<'a, str>,
    pub subject: Option<Cow<'a, str>>,
    pub session: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub mode: Cow<'a, str>,
    pub k: i32,
    /// JSON text.
    pub filter: Option<String>,
    pub sources: Option<Vec<Cow<'a, str>>>,
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl Record<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(512 + 16 * self.shown.len());
        bytes.extend(MARKER);
        bytes.resize(FRAME, 0);
        bytes.extend(self.id.0);
        bytes.extend((self.shown.len() as u32).to_le_bytes());
        bytes.extend(bytemuck::cast_slice(&self.shown));
        serde_json::to_writer(&mut bytes, &self.search).expect("strings and numbers serialise");
        let (frame, body) = bytes.split_at_mut(FRAME);
        frame[4..8].copy_from_slice(&(body.len() as u32).to_le_bytes());
        frame[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        bytes
    }
}

/// Every whole record. A crash or a full disk can leave part of one anywhere, and the next ones still count.
pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        while !bytes.is_empty() {
            if let Some((record, rest)) = first(bytes) {
                bytes = rest;
                return Some(record);
            }
            bytes = &bytes[1..];
        }
        None
    })
}

fn first(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let (length, rest) = number(bytes.strip_prefix(&MARKER)?)?;
    let (checksum, rest) = number(rest)?;
    let (body, rest) = rest.split_at_checked(length as usize)?;
    if crc32fast::hash(body) != checksum {
        return None;
    }
    let (id, body) = body.split_first_chunk()?;
    let (count, body) = number(body)?;
    let (shown, json) = body.split_at_checked(count as usize * 16)?;
    let search = serde_json::from_slice(json).ok()?;
    Some((Record { id: Id(*id), shown: Cow::Borrowed(bytemuck::cast_slice(shown)), search }, rest))
}

fn number(bytes: &[u8]) -> Option<(u32, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u32::from_le_bytes(*number), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_loses_only_itself() {
        let record = |k| Record {
            id: Id::new(7, 7),
            shown: vec![Id::new(1, 2), Id([0xff; 16])].into(),
            search: Search {
                tenant: 1,
                actor: "a\"\n".into(),
                access: "agent".into(),
                subject: Some("ü".into()),
                session: None,
                mode: "list".into(),
                k,
                filter: Some("{}".into()),
                sources: None,
                since: Some(i64::MIN),
                until: None,
            },
        };
        let torn = record(2).encode();
        for cut in 0..torn.len() {
            let bytes = [&record(1).encode(), &torn[..cut], &record(3).encode(), &torn[..cut]].concat();
            assert_eq!(decode(&bytes).collect::<Vec<_>>(), [record(1), record(3)]);
        }
    }
}
