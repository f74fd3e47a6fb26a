//! The limits on what callers pass.

use crate::pg::array::{Array, List};
use crate::pg::call::{Call, export};
use crate::pg::json::{Jsonb, TooBig};
use crate::pg::value::Value;
use crate::pg::{Code, fail};
use agent_memory_search::vector::{self, Invalid};
use agent_memory_search::{Id, flags, phrase};
use serde_json::Value as Json;

const TEXT_BYTES: usize = 64 << 10;
const KEY_BYTES: usize = 2 << 10;
const NAME_BYTES: usize = 256;
const JSON_BYTES: usize = 256 << 10;
const JSON_DEPTH: usize = 32;
const MAX_K: i32 = 1000;

#[track_caller]
pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> ! {
    fail(Code::ERRCODE_INVALID_PARAMETER_VALUE, message, hint)
}

#[track_caller]
fn too_much(message: String, hint: impl Into<String>) -> ! {
    fail(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message, hint)
}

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
        too_much(format!("{what} has {} bytes, and the limit is {limit}", value.len()), hint);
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
        k => too_much(format!("k is {k}, and the limit is {MAX_K}"), "Ask for fewer at a time."),
    }
}

fn elements(what: &str, array: Array, limit: usize) {
    if array.len() > limit {
        too_much(format!("{what} has {} elements, and the limit is {limit}", array.len()), "Pass fewer.");
    }
    if array.has_nulls() {
        fail(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            format!("{what} contains a NULL"),
            "Leave that element out.",
        );
    }
}

/// Sorted, without duplicates.
pub fn ids(what: &str, array: Array, limit: usize) -> Vec<Id> {
    elements(what, array, limit);
    let mut ids = array.fixed().to_vec();
    ids.sort_unstable();
    ids.dedup();
    ids
}

pub fn names<'a>(what: &str, array: Array<'a>, limit: usize) -> Vec<&'a str> {
    elements(what, array, limit);
    array.texts().into_iter().flatten().collect()
}

/// `None` for JSON's null, which some drivers send for a missing value.
pub fn object(what: &str, value: Option<Jsonb>) -> Option<Json> {
    match value?.read(JSON_BYTES, JSON_DEPTH) {
        Ok(Json::Null) => None,
        Ok(object @ Json::Object(_)) => Some(object),
        Ok(other) => invalid(
            format!("{what} must be a JSON object, not {:.80}", other.to_string()),
            r#"Pass one like {"topic": "os"}."#,
        ),
        Err(TooBig::Bytes) => too_much(
            format!("{what} is longer than the limit of {JSON_BYTES} bytes"),
            "Keep large values elsewhere.",
        ),
        Err(TooBig::Depth) => {
            too_much(format!("{what} is deeper than the limit of {JSON_DEPTH} levels"), "Flatten it.")
        }
    }
}

pub fn metadata(value: Option<Jsonb>) -> Jsonb {
    object("metadata", value).and(value).unwrap_or_else(|| Jsonb::parse("{}"))
}

/// As it is stored: of length 1.
pub fn embedding(array: Array, dimensions: Option<i32>) -> Vec<f32> {
    let Some(dimensions) = dimensions else {
        invalid(
            "the tenant has no dimensions, so it takes no embeddings",
            "An admin sets them with alter_tenant(name, dimensions => ...).",
        )
    };
    if array.shape().len() > 1 {
        invalid(
            format!("an embedding must be a flat array, not one of shape {:?}", array.shape()),
            "Pass one vector.",
        );
    }
    if array.len() != dimensions as usize {
        invalid(
            format!("expected {dimensions} dimensions, not {}", array.len()),
            "Use the model that the tenant was created for.",
        );
    }
    let hint = "Check the embedding model's output.";
    if array.has_nulls() {
        invalid("the embedding contains a NULL", hint);
    }
    vector::unit(array.fixed()).unwrap_or_else(|cause| match cause {
        Invalid::Zero => invalid("the embedding is all zeros", hint),
        Invalid::NotFinite { position, value } => {
            let value = value.to_string().replace("inf", "Infinity");
            invalid(format!("the embedding has {value} at position {}", position + 1), hint)
        }
    })
}

/// NULL if there are none.
pub fn flags(content: &str, tool_names: &[impl AsRef<str>]) -> Value<'static> {
    let flags = flags::flags(content, tool_names);
    Value::of((!flags.is_empty()).then_some(List(&flags)))
}

fn checked(call: &Call) -> Value<'static> {
    let (what, value) = (call.get(0), call.optional(1));
    Value::of(if call.get(2) { Some(required_text(what, value)) } else { text(what, value) })
}

export! {
    am_checked => checked,
    am_checked_k => |call: &Call| k(call.optional(0)) as i32,
    am_checked_metadata => |call: &Call| Value::of(metadata(call.optional(0))),
    am_unit_vector => |call: &Call| Value::of(call.optional(0).map(|array| embedding(array, call.optional(1))).as_deref()),
    am_cosine => |call: &Call| f64::from(vector::cosine(call.get::<Array>(0).fixed(), call.get::<Array>(1).fixed())),
    am_shared_phrase => |call: &Call| Value::of(phrase::shared(call.get(0), &names("others", call.get(1), usize::MAX))),
    am_flags => |call: &Call| flags(call.get(0), &names("tool_names", call.get(1), usize::MAX)),
}
