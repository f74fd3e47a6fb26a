//! `remember_messages`: a conversation goes in whole, and the server does the labelling.

use super::request::{Kind, Write};
use super::{contention, known, observe};
use crate::caller::access::Access;
use crate::caller::context::Named;
use crate::caller::{Caller, input};
use crate::pg::call::Call;
use crate::pg::error::{self, invalid, past_limit};
use crate::pg::json::{Jsonb, Limits, TooBig};
use crate::pg::snapshot::Snapshot;
use crate::pg::time::{self, Interval};
use crate::pg::value::values;
use crate::pg::{Code, fail, system};
use crate::tenant::source::{Source, TOOL_OUTPUT, USER_MESSAGE};
use crate::tenant::{self, Tenant};
use agent_memory_conversation::{Transcript, Turn, label};
use pgrx::pg_extern;
use serde_json::Value as Json;

/// Room for a long conversation with its images. They are read, and not stored.
const LIMITS: Limits = Limits { bytes: 64 << 20, depth: 64, values: 1_000_000 };
const MAX_MESSAGES: usize = 10_000;
const SEND_LESS: &str =
    "Send the newest messages only, with their ids, and leave out the data of images and files.";

fn enter(named: Named, call: &str) -> Caller {
    let caller = Caller::enter(named, &[Access::Agent]);
    if caller.subject.is_none() || caller.session.is_none() {
        fail(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            format!("{call} needs a subject and a session"),
            "Pass subject => ... and session => ... to this call or to set_context.",
        );
    }
    caller
}

fn read(messages: Option<Jsonb>) -> Json {
    let json = input::required("messages", messages).read(LIMITS).unwrap_or_else(|limit| {
        let limit = match limit {
            TooBig::Bytes => format!("is longer than the limit of {} bytes", LIMITS.bytes),
            TooBig::Depth => format!("is deeper than the limit of {} levels", LIMITS.depth),
            TooBig::Values => format!("has more than the limit of {} JSON values", LIMITS.values),
        };
        past_limit(format!("the transcript {limit}"), SEND_LESS)
    });
    if let Some(count) = json.as_array().map(Vec::len).filter(|count| *count > MAX_MESSAGES) {
        past_limit(
            format!("the transcript has {count} messages, and the limit is {MAX_MESSAGES}"),
            SEND_LESS,
        );
    }
    json
}

/// A message past the limit on content is not stored, and only marks the session.
fn labelled<'a>(messages: &'a Json, tenant: &Tenant) -> Transcript<'a> {
    let mut transcript = label(messages, tenant.max_turn_chars as usize).unwrap_or_else(|malformed| {
        invalid(
            malformed.to_string(),
            "Pass a JSON array of the messages as your framework has them. Nothing was stored.",
        )
    });
    transcript.has_untrusted_input |= transcript.turns.iter().any(is_too_long);
    transcript
}

fn is_too_long(turn: &Turn) -> bool {
    turn.text.len() > input::TEXT_BYTES
}

#[pg_extern(sql = false)]
fn remember_messages<'a>(
    call: Call<'a>,
    messages: Option<Jsonb<'a>>,
    ttl: Option<Interval>,
    model: Option<&str>,
    tenant: Option<&str>,
    subject: Option<&str>,
    session: Option<&str>,
) {
    let caller = enter(Named::new(tenant, subject, session), "remember_messages");
    system::require_writable(c"remember_messages()");
    tenant::lock(caller.context.tenant, false);
    let snapshot = Snapshot::latest();
    let tenant = Tenant::get(caller.context.tenant, &snapshot);
    tenant.require_model(input::text("model", model));
    let source = Source::get(tenant.id, USER_MESSAGE, &snapshot);
    // Refuses a bad ttl even if nothing is new.
    source.expiry(time::statement_start(), ttl);
    let messages = read(messages);
    let transcript = labelled(&messages, &tenant);
    if transcript.has_untrusted_input {
        observe::mark(&caller, TOOL_OUTPUT, None);
    }

    let (mut result, _scope) = (call.rows(), caller.write_scope().enter());
    contention::pass_gates(&caller.context);
    let sorted = known::sort(&tenant, &caller, &transcript.turns);
    sorted.renew_at_commit(&caller);
    let mut continues_call = false;
    for &(turn, hash) in sorted.new.iter().filter(|(turn, _)| !is_too_long(turn)) {
        let write = error::prefixed(
            || format!("message {}", turn.place),
            || Write {
                caller: &caller,
                tenant: &tenant,
                kind: if turn.pasted { Kind::Pasted } else { Kind::Turn },
                content: input::required_text("content", Some(&turn.text)),
                source: &source,
                source_ref: input::text("source_ref", turn.id),
                vector: turn.embedding().map(|numbers| {
                    input::vector(&numbers.into_iter().map(f64::from).collect::<Vec<_>>(), tenant.dimensions)
                }),
                key: None,
                metadata: input::metadata(turn.metadata.map(|metadata| Jsonb::parse(&metadata.to_string()))),
                ttl,
                parents: Vec::new(),
                said_at: turn
                    .occurred_at
                    .map(|text| input::occurred_at(input::iso_time("occurred_at", text))),
                continues_call,
            },
        );
        // A full queue must not fail every later call for this conversation.
        if !(turn.pasted && write.is_full(false)) && known::add(&caller, hash) {
            result.push_row(write.store().only(), &[]);
            continues_call = true;
        }
    }
}

#[pg_extern(sql = false)]
fn new_turns<'a>(
    call: Call<'a>,
    messages: Option<Jsonb<'a>>,
    tenant: Option<&str>,
    subject: Option<&str>,
    session: Option<&str>,
) {
    let caller = enter(Named::new(tenant, subject, session), "new_turns");
    let (tenant, messages) = (Tenant::get(caller.context.tenant, &Snapshot::latest()), read(messages));
    let (transcript, mut result) = (labelled(&messages, &tenant), call.rows());
    for (turn, _) in
        known::sort(&tenant, &caller, &transcript.turns).new.iter().filter(|(turn, _)| !is_too_long(turn))
    {
        result.push(&values![turn.place as i32, &*turn.text]);
    }
}
