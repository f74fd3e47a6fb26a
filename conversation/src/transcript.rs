//! A transcript, divided into the user's turns and everything else.

use crate::blocks;
use crate::shapes::{Message, Speaker, is_summary};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;

#[derive(Debug, Default, PartialEq)]
pub struct Transcript<'a> {
    /// In the transcript's order.
    pub turns: Vec<Turn<'a>>,
    /// The model saw something that came from neither the user nor the application. A pasted turn counts.
    pub has_untrusted_input: bool,
}

/// A message that has text of the user's.
#[derive(Debug, PartialEq)]
pub struct Turn<'a> {
    /// The message's place in the transcript, counted from 1.
    pub place: usize,
    pub id: Option<&'a str>,
    /// Its text parts joined by line breaks, without prompt blocks. Never blank.
    pub text: Cow<'a, str>,
    /// Too long to be taken for the user's own words.
    pub pasted: bool,
    /// Not parsed yet.
    pub occurred_at: Option<&'a str>,
    /// An object.
    pub metadata: Option<&'a Value>,
    embedding: Option<Embedding<'a>>,
}

#[derive(Debug, PartialEq)]
enum Embedding<'a> {
    Numbers(&'a [Value]),
    /// From base64 of little-endian `f32`s, as OpenAI's API sends them. It is far cheaper to pass than JSON numbers.
    Packed(Vec<u8>),
}

impl Turn<'_> {
    /// Converted on demand, since most turns of a resent transcript are known already.
    /// A number too large for an `f32` is infinite.
    pub fn embedding(&self) -> Option<Vec<f32>> {
        let element = |number: &Value| number.as_f64().map_or(f32::INFINITY, |number| number as f32);
        Some(match self.embedding.as_ref()? {
            Embedding::Numbers(numbers) => numbers.iter().map(element).collect(),
            Embedding::Packed(bytes) => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Malformed {
    /// The message's place, counted from 1, or `None` if the fault is in the transcript as a whole.
    pub place: Option<usize>,
    pub problem: String,
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.place {
            Some(place) => write!(f, "message {place}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl std::error::Error for Malformed {}

/// Labels an array of messages. Whatever is well formed but not recognised counts as untrusted input.
pub fn label(messages: &Value, max_turn_chars: usize) -> Result<Transcript<'_>, Malformed> {
    let Value::Array(messages) = messages else {
        return Err(Malformed { place: None, problem: wrong_type("messages", "a JSON array", messages) });
    };
    let mut transcript = Transcript::default();
    for (place, message) in (1..).zip(messages) {
        transcript
            .add(place, message, max_turn_chars)
            .map_err(|problem| Malformed { place: Some(place), problem })?;
    }
    Ok(transcript)
}

impl<'a> Transcript<'a> {
    fn add(&mut self, place: usize, message: &'a Value, max_turn_chars: usize) -> Result<(), String> {
        let message = Message::open(message)?;
        match message.speaker {
            Speaker::Protocol => return Ok(()),
            Speaker::Other => {
                self.has_untrusted_input = true;
                return Ok(());
            }
            Speaker::User | Speaker::Assistant | Speaker::Application => {}
        }
        let content = message.content()?;
        self.has_untrusted_input |= content.has_untrusted_input;
        if message.speaker != Speaker::User {
            return Ok(());
        }

        let text = match content.texts[..] {
            [only] => Cow::Borrowed(only),
            _ => Cow::Owned(content.texts.join("\n")),
        };
        let stripped = blocks::strip(text);
        // A client may have put its prompt block in front of a summary.
        if content.is_summary || is_summary(&stripped.text) {
            self.has_untrusted_input = true;
            return Ok(());
        }
        // A pasted document must not get under the limit by wrapping most of itself in a block's tags.
        let pasted = stripped.text.chars().count() + stripped.forged_chars > max_turn_chars;
        self.has_untrusted_input |= pasted || stripped.has_untrusted_input;
        if stripped.text.trim().is_empty() {
            return Ok(());
        }
        self.turns.push(Turn {
            place,
            id: field(&message, "id", "a string", id)?.filter(|id| !id.is_empty()),
            text: stripped.text,
            pasted,
            occurred_at: field(&message, "occurred_at", "a string with an ISO 8601 time", Value::as_str)?,
            metadata: field(&message, "metadata", "an object", |value| value.is_object().then_some(value))?,
            embedding: field(&message, "embedding", "an array of numbers, or float32s in base64", embedding)?,
        });
        Ok(())
    }
}

fn field<'a, T>(
    message: &Message<'a>,
    name: &str,
    expected: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, String> {
    let checked = |value| read(value).ok_or_else(|| wrong_type(&format!("\"{name}\""), expected, value));
    message.field(name).map(checked).transpose()
}

/// An application that keeps its chats in a table often numbers the messages.
fn id(value: &Value) -> Option<&str> {
    value.as_str().or_else(|| Some(value.as_number()?.as_str()))
}

fn embedding(value: &Value) -> Option<Embedding<'_>> {
    match value {
        Value::Array(elements) if elements.iter().all(Value::is_number) => Some(Embedding::Numbers(elements)),
        Value::String(text) => {
            let bytes = BASE64_STANDARD.decode(text).ok()?;
            (bytes.len() % size_of::<f32>() == 0).then_some(Embedding::Packed(bytes))
        }
        _ => None,
    }
}

/// Names the type and never quotes the value, since errors reach the server's log.
pub(crate) fn wrong_type(what: &str, expected: &str, found: &Value) -> String {
    let found = match found {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(elements) if elements.iter().all(Value::is_number) => "an array",
        Value::Array(_) => "an array of other values",
        Value::Object(_) => "an object",
    };
    format!("{what} must be {expected}, not {found}")
}
