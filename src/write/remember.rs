//! `remember`: who may write what. Rule 4: only a reviewer writes without a subject.

use super::request::{Kind, Write};
use crate::caller::access::Access;
use crate::caller::context::Named;
use crate::caller::{Caller, input};
use crate::pg::call::{Call, Returned};
use crate::pg::error::deny;
use crate::pg::json::Jsonb;
use crate::pg::snapshot::Snapshot;
use crate::pg::system;
use crate::pg::time::{Interval, SqlTime};
use crate::pg::varlena::Slice;
use crate::tenant::source::{OPERATOR, Source, USER_MESSAGE};
use crate::tenant::{self, Tenant};
use agent_memory_search::Id;
use pgrx::pg_extern;

const MAX_PARENTS: usize = 256;
const WRITERS: &[Access] = &[Access::Agent, Access::Sandbox, Access::SelfService, Access::Reviewer];

#[pg_extern(sql = false)]
fn remember<'a>(
    call: Call<'a>,
    content: Option<&str>,
    source: Option<&str>,
    source_ref: Option<&str>,
    embedding: Option<Slice<'a, f64>>,
    key: Option<&str>,
    metadata: Option<Jsonb<'a>>,
    ttl: Option<Interval>,
    derived_from: Option<Slice<'a, Id>>,
    tenant: Option<&str>,
    subject: Option<&str>,
    session: Option<&str>,
    occurred_at: Option<SqlTime>,
    model: Option<&str>,
) -> Option<Returned<'a>> {
    let caller = Caller::enter(Named::new(tenant, subject, session), WRITERS);
    system::require_writable(c"remember()");
    let (content, source) =
        (input::required_text("content", content), input::required_text("source", source));
    require_allowed(&caller, source);
    tenant::lock(caller.context.tenant, false);
    let snapshot = Snapshot::latest();
    let tenant = Tenant::get(caller.context.tenant, &snapshot);
    tenant.require_model(input::text("model", model));
    let source = Source::get(tenant.id, source, &snapshot);
    let write = Write {
        caller: &caller,
        tenant: &tenant,
        kind: if source.is_for_facts { Kind::Fact } else { Kind::Plain },
        content,
        source: &source,
        source_ref: input::text("source_ref", source_ref),
        vector: embedding.map(|array| input::embedding(&array, tenant.dimensions)),
        key: input::text("key", key),
        metadata: input::metadata(metadata),
        ttl,
        parents: derived_from.map(|ids| input::ids("derived_from", &ids, MAX_PARENTS)).unwrap_or_default(),
        said_at: occurred_at.map(|time| input::occurred_at(time.into_inner())),
        continues_call: false,
    };
    call.row(write.store().only())
}

fn require_allowed(caller: &Caller, source: &str) {
    match caller.context.access {
        Access::Reviewer => {}
        Access::SelfService if source != USER_MESSAGE => deny(
            format!("self_service writes only with source \"{USER_MESSAGE}\", not \"{source}\""),
            "Store what the user typed, word for word.",
        ),
        _ if source == OPERATOR => deny(
            "only a reviewer writes with source \"operator\"",
            "Name the least trusted input that the text was made from.",
        ),
        _ if caller.subject.is_none() => deny(
            "an agent or sandbox writes only for a subject",
            "Pass subject => ... to this call or to set_context.",
        ),
        _ => {}
    }
}
