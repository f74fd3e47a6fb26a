//! The shapes that SDKs give to messages: OpenAI's chat messages and responses items, Anthropic's messages,
//! LangChain's three dict forms, and the Vercel AI SDK's model and UI messages.
//!
//! The lists name what is known to be harmless. A type that an SDK adds later is untrusted until it is listed.

use crate::transcript::wrong_type;
use serde_json::{Map, Value};

type Object = Map<String, Value>;

/// Items with no role and no outside text: the model's calls and reasoning, and a run's bookkeeping.
/// A call that the provider runs itself (`web_search_call`, `mcp_call`) brings its result, and is not one of them.
const PROTOCOL_ITEMS: &[&str] = &[
    "function_call",
    "reasoning",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "tool_search_call",
    "clock_call",
    "program",
    "mcp_approval_request",
    "mcp_approval_response",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "reasoning_deadline",
    "remove",
];

/// The parts of an assistant's message, other than text, that the model wrote itself.
/// LangChain also keeps responses items among an assistant's parts.
const ASSISTANT_PARTS: &[&str] = &[
    "refusal",
    "thinking",
    "redacted_thinking",
    "tool_use",
    "fallback",
    "tool_call",
    "tool_call_chunk",
    "invalid_tool_call",
    "tool-call",
    "tool-approval-request",
    "step-start",
];

/// The states of a UI message's tool part in which the tool has not answered yet.
const UNANSWERED_STATES: &[&str] =
    &["input-streaming", "input-available", "approval-requested", "approval-responded"];

/// Fields of a message or part that, unless empty, show a provider's search, a tool's result or an attachment.
const OUTSIDE_FIELDS: &[&str] = &[
    "annotations",
    "citations",
    "grounding_metadata",
    "tool_outputs",
    "providerExecuted",
    "toolInvocations",
    "attachments",
    "experimental_attachments",
    "images",
];

/// Fields that show that a framework or a tool wrote a message, whatever its role says.
/// LangChain's middleware sets `lc_source` on its summaries and on other messages that it makes up.
const NOT_AUTHORED_FIELDS: &[&str] = &["lc_source", "read_file_media_result", "tool_call_id"];

/// How summaries begin. Converting a message to another SDK's shape drops the fields, and leaves only this.
const SUMMARY_OPENINGS: &[&str] = &[
    // LangChain
    "Here is a summary of the conversation to date:",
    // Deep Agents
    "You are in the middle of a conversation that has been summarized.",
    // LangMem
    "Summary of the conversation so far:",
    // The OpenAI Agents SDK, at a hand-over
    "For context, here is the conversation so far",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Speaker {
    User,
    Assistant,
    /// A system or developer message.
    Application,
    /// One of `PROTOCOL_ITEMS`.
    Protocol,
    /// A tool, a framework, or something unknown.
    Other,
}

impl Speaker {
    /// From a role, a type, or the name of a LangChain class.
    fn named(name: &str) -> Self {
        match name {
            "user" | "human" | "HumanMessage" | "HumanMessageChunk" => Self::User,
            "assistant" | "ai" | "AIMessage" | "AIMessageChunk" => Self::Assistant,
            "system" | "developer" | "SystemMessage" | "SystemMessageChunk" => Self::Application,
            "RemoveMessage" => Self::Protocol,
            _ => Self::Other,
        }
    }

    fn of(kind: Option<&str>, role: Option<&str>) -> Self {
        match (kind, role) {
            (
                None | Some("message" | "chat" | "generic" | "ChatMessage" | "ChatMessageChunk"),
                Some(role),
            ) => Self::named(role),
            (Some(kind), None) if PROTOCOL_ITEMS.contains(&kind) => Self::Protocol,
            (Some(kind), None) => Self::named(kind),
            (Some(kind), Some(role)) if Self::named(kind) == Self::named(role) => Self::named(role),
            _ => Self::Other,
        }
    }
}

pub struct Message<'a> {
    pub speaker: Speaker,
    /// The object as it was passed.
    outer: &'a Object,
    /// The object with the content: the same one, unless LangChain wrapped it.
    body: &'a Object,
}

#[derive(Default)]
pub struct Content<'a> {
    pub texts: Vec<&'a str>,
    pub is_summary: bool,
    pub has_untrusted_input: bool,
}

impl<'a> Message<'a> {
    pub fn open(message: &'a Value) -> Result<Self, String> {
        let Value::Object(outer) = message else {
            return Err(wrong_type("a message", r#"an object with "role" and "content""#, message));
        };
        let (kind, body) = match (string(outer, "type")?, outer.get("kwargs"), outer.get("data")) {
            // LangChain's `dumpd` and `toJSON`: "id" is the path of the message's class.
            (Some("constructor"), Some(Value::Object(body)), _) => {
                let class = outer.get("id").and_then(|path| path.as_array()?.last()?.as_str());
                (class.or(Some("constructor")), body)
            }
            // LangChain's `message_to_dict` and `toDict`.
            (Some(kind), _, Some(Value::Object(body)))
                if !outer.contains_key("content") && !outer.contains_key("role") =>
            {
                (Some(kind), body)
            }
            (kind, ..) => (kind, outer),
        };
        let role = string(body, "role")?;
        // OpenAI's reference to a stored item may be an id alone.
        if kind.is_none() && role.is_none() && (!outer.contains_key("id") || outer.contains_key("content")) {
            return Err(r#"a message must have a "role" or a "type""#.to_owned());
        }
        let message = Self { speaker: Speaker::of(kind, role), outer, body };
        // The Vercel AI SDK's mark. The "summary" of OpenAI's reasoning items is a list, and the model's own.
        let is_marked_summary = body.get("summary") == Some(&Value::Bool(true));
        Ok(if is_marked_summary || message.has_any(NOT_AUTHORED_FIELDS) {
            Self { speaker: Speaker::Other, ..message }
        } else {
            message
        })
    }

    /// A field that the application may add, beside LangChain's wrapper or inside it.
    pub fn field(&self, name: &str) -> Option<&'a Value> {
        let is_class_path = name == "id" && self.outer.contains_key("kwargs");
        present(self.outer, name).filter(|_| !is_class_path).or_else(|| present(self.body, name))
    }

    pub fn content(&self) -> Result<Content<'a>, String> {
        let mut content = Content { has_untrusted_input: self.has_any(OUTSIDE_FIELDS), ..Content::default() };
        // Older UI messages repeat the text of their parts in "content".
        let parts = self.body.get("parts").filter(|parts| is_filled(parts));
        match parts.or(self.body.get("content")).or(self.body.get("parts")) {
            Some(Value::String(text)) => content.texts.push(text),
            Some(Value::Array(parts)) => {
                for (place, part) in (1..).zip(parts) {
                    content.add(part, self.speaker).map_err(|problem| format!("part {place}: {problem}"))?;
                }
            }
            None if self.speaker == Speaker::User => {
                return Err(r#"a user's message must have "content" or "parts""#.to_owned());
            }
            None | Some(Value::Null) => {}
            Some(other) => return Err(wrong_type("its content", "a string or an array of parts", other)),
        }
        content.is_summary = content.texts.iter().any(|text| is_summary(text));
        content.has_untrusted_input |= content.is_summary;
        Ok(content)
    }

    /// Also looks where LangChain keeps the fields that it has no place for.
    fn has_any(&self, fields: &[&str]) -> bool {
        let nested = |name| self.body.get(name).and_then(Value::as_object);
        [Some(self.body), nested("additional_kwargs"), nested("response_metadata")]
            .into_iter()
            .flatten()
            .any(|object| has_any(object, fields))
    }
}

impl<'a> Content<'a> {
    fn add(&mut self, part: &'a Value, speaker: Speaker) -> Result<(), String> {
        let part = match part {
            Value::Object(part) => part,
            // LangChain allows plain strings among the parts.
            Value::String(text) => {
                self.texts.push(text);
                return Ok(());
            }
            other => return Err(wrong_type("a part", "an object or a string", other)),
        };
        self.has_untrusted_input |= has_any(part, OUTSIDE_FIELDS);
        let by_assistant = speaker == Speaker::Assistant;
        match string(part, "type")?.unwrap_or_default() {
            _ if is_compaction(part) => self.has_untrusted_input = true,
            "output_text" if !by_assistant => self.has_untrusted_input = true,
            "text" | "input_text" | "output_text" => {
                self.texts.push(string(part, "text")?.ok_or(r#"a text part must have "text""#)?);
            }
            kind => self.has_untrusted_input |= !(by_assistant && is_models_own(kind, part)),
        }
        Ok(())
    }
}

pub fn is_summary(text: &str) -> bool {
    let text = text.trim_start();
    SUMMARY_OPENINGS.iter().any(|opening| text.starts_with(opening))
}

fn is_models_own(kind: &str, part: &Object) -> bool {
    let is_tool_part = kind.starts_with("tool-") || kind == "dynamic-tool";
    match part.get("state").and_then(Value::as_str) {
        Some(state) if is_tool_part => {
            UNANSWERED_STATES.contains(&state) && present(part, "output").is_none()
        }
        _ => ASSISTANT_PARTS.contains(&kind) || PROTOCOL_ITEMS.contains(&kind),
    }
}

/// The Vercel AI SDK passes a provider's summary on as a text part, marked in that provider's own options.
fn is_compaction(part: &Object) -> bool {
    ["providerOptions", "providerMetadata"]
        .into_iter()
        .filter_map(|name| part.get(name)?.as_object())
        .flat_map(Object::values)
        .any(|options| options["type"] == "compaction")
}

fn has_any(object: &Object, fields: &[&str]) -> bool {
    object.iter().any(|(name, value)| fields.contains(&name.as_str()) && is_filled(value))
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(elements) => !elements.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    }
}

/// SDKs write null for a field that is not set.
fn present<'a>(object: &'a Object, name: &str) -> Option<&'a Value> {
    object.get(name).filter(|value| !value.is_null())
}

fn string<'a>(object: &'a Object, name: &str) -> Result<Option<&'a str>, String> {
    let checked = |value: &'a Value| {
        value.as_str().ok_or_else(|| wrong_type(&format!("\"{name}\""), "a string", value))
    };
    present(object, name).map(checked).transpose()
}
