//! The limits on what callers pass.

use crate::pg::call::{Call, Returned};
use crate::pg::error::{invalid, past_limit};
use crate::pg::json::{Jsonb, Limits, TooBig};
use crate::pg::time::{self, SqlTime, Timestamp};
use crate::pg::varlena::Slice;
use crate::pg::{Code, fail};
use agent_memory_search::vector::{self, Invalid};
use agent_memory_search::{Id, flags, phrase};
use pgrx::{Array, pg_extern};
use serde_json::Value as Json;

pub const TEXT_BYTES: usize = 64 << 10;
pub const KEY_BYTES: usize = 2 << 10;
const NAME_BYTES: usize = 256;
const JSON_BYTES: usize = 256 << 10;
const JSON_DEPTH: usize = 32;
const MAX_K: i32 = 1000;
const CHECK_THE_MODEL: &str = "Check the embedding model's output.";

pub fn required<T>(what: &str, value: Option<T>) -> T {
    value.unwrap_or_else(|| {
        fail(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            format!("{what} cannot be NULL"),
            format!("Pass a value for {what}."),
        )
    })
}

/// The limit follows from `what`. Whatever is not listed is a name.
pub fn text<'a>(what: &str, value: Option<&'a str>) -> Option<&'a str> {
    let value = value?;
    let (limit, hint) = match what {
        "content" => (TEXT_BYTES, "Split it into several memories."),
        "query" | "output" => (TEXT_BYTES, "Pass the part that matters."),
        "key" | "key_prefix" | "source_ref" | "reason" => (KEY_BYTES, "Shorten it, or pass a hash of it."),
        _ => (NAME_BYTES, "Shorten it, or pass a hash of it."),
    };
    if value.len() > limit {
        past_limit(format!("{what} has {} bytes, and the limit is {limit}", value.len()), hint);
    }
    let is_empty = match what {
        "content" => value.trim().is_empty(),
        "key_prefix" | "source_ref" => false,
        _ => value.is_empty(),
    };
    if is_empty {
        invalid(format!("{what} cannot be empty"), "Pass some text, or NULL where it is optional.");
    }
    Some(value)
}

pub fn required_text<'a>(what: &str, value: Option<&'a str>) -> &'a str {
    required(what, text(what, value))
}

pub fn k(value: Option<i32>) -> usize {
    match required("k", value) {
        k @ ..1 => invalid(format!("k must be at least 1, not {k}"), format!("Pass a k from 1 to {MAX_K}.")),
        k @ 1..=MAX_K => k as usize,
        k => past_limit(format!("k is {k}, and the limit is {MAX_K}"), "Ask for fewer at a time."),
    }
}

fn elements(what: &str, count: usize, has_nulls: bool, limit: usize) {
    if count > limit {
        past_limit(format!("{what} has {count} elements, and the limit is {limit}"), "Pass fewer.");
    }
    if has_nulls {
        fail(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            format!("{what} contains a NULL"),
            "Leave that element out.",
        );
    }
}

/// Sorted, without duplicates.
pub fn ids(what: &str, array: &Slice<Id>, limit: usize) -> Vec<Id> {
    elements(what, array.cardinality(), array.len() < array.cardinality(), limit);
    let mut ids = array.to_vec();
    ids.sort_unstable();
    ids.dedup();
    ids
}

pub fn names<'a>(what: &str, array: &'a Array<&str>, limit: usize) -> Vec<&'a str> {
    elements(what, array.len(), array.contains_nulls(), limit);
    array.iter().flatten().collect()
}

/// `None` for JSON's null, which some drivers send for a missing value.
pub fn object(what: &str, value: Option<&Jsonb>) -> Option<Json> {
    match value?.read(Limits { bytes: JSON_BYTES, depth: JSON_DEPTH, values: usize::MAX }) {
        Ok(Json::Null) => None,
        Ok(object @ Json::Object(_)) => Some(object),
        Ok(other) => invalid(
            format!("{what} must be a JSON object, not {:.80}", other.to_string()),
            r#"Pass one like {"topic": "os"}."#,
        ),
        Err(TooBig::Bytes | TooBig::Values) => past_limit(
            format!("{what} is longer than the limit of {JSON_BYTES} bytes"),
            "Keep large values elsewhere.",
        ),
        Err(TooBig::Depth) => {
            past_limit(format!("{what} is deeper than the limit of {JSON_DEPTH} levels"), "Flatten it.")
        }
    }
}

pub fn metadata(value: Option<Jsonb>) -> Jsonb {
    object("metadata", value.as_ref()).and(value).unwrap_or_else(|| Jsonb::parse("{}"))
}

/// As it is stored: of length 1.
pub fn embedding(array: &Slice<f64>, dimensions: Option<i32>) -> Vec<f32> {
    if array.shape().len() > 1 {
        invalid(
            format!("an embedding must be a flat array, not one of shape {:?}", array.shape()),
            "Pass one vector.",
        );
    }
    if array.len() < array.cardinality() {
        invalid("the embedding contains a NULL", CHECK_THE_MODEL);
    }
    vector(array, dimensions)
}

pub fn vector(array: &[f64], dimensions: Option<i32>) -> Vec<f32> {
    let Some(dimensions) = dimensions else {
        invalid(
            "the tenant has no dimensions, so it takes no embeddings",
            "An admin sets them with alter_tenant(name, dimensions => ...).",
        )
    };
    if array.len() != dimensions as usize {
        invalid(
            format!("expected {dimensions} dimensions, not {}", array.len()),
            "Use the model that the tenant was created for.",
        );
    }
    vector::unit(array).unwrap_or_else(|cause| match cause {
        Invalid::Zero => invalid("the embedding is all zeros", CHECK_THE_MODEL),
        Invalid::NotFinite { position, value } => {
            let value = value.to_string().replace("inf", "Infinity");
            invalid(format!("the embedding has {value} at position {}", position + 1), CHECK_THE_MODEL)
        }
    })
}

/// 01/02/2024 means two things, and "now" a new one each time, so only ISO 8601 is read.
pub fn iso_time(what: &str, text: &str) -> Timestamp {
    let fits =
        |(byte, pattern): (u8, u8)| if pattern == b'0' { byte.is_ascii_digit() } else { byte == pattern };
    const DATE: &str = "0000-00-00";
    if text != "infinity" && (text.len() < DATE.len() || !text.bytes().zip(DATE.bytes()).all(fits)) {
        fail(
            Code::ERRCODE_INVALID_DATETIME_FORMAT,
            format!("{what} is \"{text:.40}\", which is not an ISO 8601 time"),
            "Write it as 2027-01-31T12:00:00Z, or convert it with to_timestamp.",
        );
    }
    time::parse(text)
}

/// When something was said. A time in the future counts as now.
pub fn occurred_at(said: Timestamp) -> Timestamp {
    if said < time::from_unix(0) {
        fail(
            Code::ERRCODE_DATETIME_FIELD_OVERFLOW,
            format!("occurred_at {} is before 1970", time::print(said)),
            "Pass the time at which it was said.",
        );
    }
    said.min(time::now())
}

#[pg_extern(sql = false)]
fn checked_time(what: &str, text: &str) -> SqlTime {
    let time = iso_time(what, text);
    time::to_sql(if what == "occurred_at" { occurred_at(time) } else { time })
}

#[pg_extern(sql = false)]
fn checked<'a>(what: &str, value: Option<&'a str>, required: bool) -> Option<&'a str> {
    if required { Some(required_text(what, value)) } else { text(what, value) }
}

#[pg_extern(sql = false)]
fn checked_k(value: Option<i32>) -> i32 {
    k(value) as i32
}

#[pg_extern(sql = false)]
fn checked_metadata<'a>(call: Call<'a>, value: Option<Jsonb<'a>>) -> Option<Returned<'a>> {
    call.value((&metadata(value)).into())
}

#[pg_extern(sql = false)]
fn unit_vector<'a>(
    call: Call<'a>,
    array: Option<Slice<'a, f64>>,
    dimensions: Option<i32>,
) -> Option<Returned<'a>> {
    call.value(embedding(&array?, dimensions)[..].into())
}

/// PostgreSQL reads an array parameter an element at a time, which takes longer than a search among few memories.
#[pg_extern(sql = false)]
fn unpack_embedding<'a>(call: Call<'a>, bytes: &[u8]) -> Option<Returned<'a>> {
    let (numbers, rest) = bytes.as_chunks();
    if !rest.is_empty() {
        invalid(
            format!("a packed embedding has 4 bytes for each number, and this has {}", bytes.len()),
            "Pass little-endian float32 numbers.",
        );
    }
    elements("the embedding", numbers.len(), false, vector::MAX_DIMENSIONS);
    let numbers: Vec<f64> = numbers.iter().map(|number| f32::from_le_bytes(*number).into()).collect();
    call.value(numbers[..].into())
}

#[pg_extern(sql = false)]
fn shared_phrase<'a>(content: &str, others: Array<'a, &'a str>) -> Option<String> {
    phrase::shared(content, &names("others", &others, usize::MAX)).map(str::to_owned)
}

/// NULL if there are none.
#[pg_extern(sql = false)]
fn flags_of<'a>(content: &str, tool_names: Array<'a, &'a str>) -> Option<Vec<&'static str>> {
    Some(flags::flags(content, &names("tool_names", &tool_names, usize::MAX)))
        .filter(|flags| !flags.is_empty())
}
