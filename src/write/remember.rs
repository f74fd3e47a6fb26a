//! `remember`. Rules 2 and 4: the server stamps the provenance, and only a reviewer writes without a subject.

use super::history::History;
use super::log::Event;
use super::parents::Parents;
use super::request::Write;
use super::trust;
use crate::caller::access::Access;
use crate::caller::context::Named;
use crate::caller::{Caller, input};
use crate::ids;
use crate::index::{self, Audience};
use crate::pg::call::{Call, Returned};
use crate::pg::error::deny;
use crate::pg::json::Jsonb;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Rows, Statement};
use crate::pg::time::{self, Interval};
use crate::pg::value::values;
use crate::pg::varlena::Slice;
use crate::pg::{Code, fail, system};
use crate::tenant::source::{OPERATOR, Source};
use crate::tenant::{self, Tenant};
use agent_memory_search::{Id, flags};
use pgrx::pg_extern;

const MAX_PARENTS: usize = 256;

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
) -> Option<Returned<'a>> {
    let caller = Caller::enter(
        Named::new(tenant, subject, session),
        &[Access::Agent, Access::Sandbox, Access::Reviewer],
    );
    system::require_writable(c"remember()");
    let (content, source) =
        (input::required_text("content", content), input::required_text("source", source));
    require_allowed(&caller, source);
    tenant::lock(caller.context.tenant, false);
    let snapshot = Snapshot::latest();
    let tenant = Tenant::get(caller.context.tenant, &snapshot);
    let write = Write {
        caller: &caller,
        tenant: &tenant,
        content,
        source: &Source::get(tenant.id, source, &snapshot),
        source_ref: input::text("source_ref", source_ref),
        vector: embedding.map(|array| input::embedding(&array, tenant.dimensions)),
        key: input::text("key", key),
        metadata: input::metadata(metadata),
        ttl,
        parents: derived_from.map(|ids| input::ids("derived_from", &ids, MAX_PARENTS)).unwrap_or_default(),
    };
    call.row(write.store().only())
}

fn require_allowed(caller: &Caller, source: &str) {
    if caller.context.access == Access::Reviewer {
        return;
    }
    if source == OPERATOR {
        deny(
            "only a reviewer writes with source \"operator\"",
            "Name the least trusted input that the text was made from.",
        );
    }
    if caller.subject.is_none() {
        deny(
            "an agent or sandbox writes only for a subject",
            "Pass subject => ... to this call or to set_context.",
        );
    }
}

impl Write<'_> {
    /// Gives the row of the new memory, or of the one that it repeats.
    fn store(&self) -> Rows {
        let _scope = self.caller.write_scope().enter();
        let parents = Parents::check(self);
        loop {
            if let Some(row) = self.attempt(&parents) {
                return row;
            }
        }
    }

    /// `None` if something changed under it.
    fn attempt(&self, parents: &Parents) -> Option<Rows> {
        let history = History::take_turn(self);
        let held_because = trust::held_because(self, parents);
        let trusted = held_because.is_none();
        if let Some(twin) = history.twin(trusted) {
            history.end_turn();
            // By the statement's time, so that its further repeats have nothing to extend.
            return twin.repeat(self, self.expiry(time::statement_start()));
        }
        let audience = Audience::new(self.tenant.id, self.caller.subject(), trusted);
        if !history.replaces(trusted) {
            self.check_quota(&audience);
        }
        let id = ids::next_after(history.latest_version());
        let row = self.insert(id, held_because, parents);
        history.end_turn();
        Event { action: "remember", memory: Some((id, trusted)), source: &self.source.name, held_because }
            .append(self.caller);
        if !parents.blocked {
            history.supersede(self, trusted);
            index::pending::add(audience, id);
        }
        Some(row)
    }

    fn check_quota(&self, audience: &Audience) {
        let (side, quota) = if audience.trusted {
            ("trusted", self.tenant.max_trusted)
        } else {
            ("held", self.tenant.max_held)
        };
        if index::pending::size(audience) >= quota {
            let owner = self
                .caller
                .subject()
                .map_or("the shared audience".to_owned(), |name| format!("subject \"{name}\""));
            fail(
                Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                format!("{owner} has reached its quota of {quota} {side} memories"),
                format!("Forget or review some, or have an admin raise max_{side} with alter_tenant."),
            );
        }
    }

    fn insert(&self, id: Id, held_because: Option<&str>, parents: &Parents) -> Rows {
        use spi::{BIGINT, BOOL, JSONB, REALS, TEXT, TEXTS, TIMESTAMP, UUID, UUIDS};
        static INSERT: Statement = Statement::new(
                "INSERT INTO agent_memory.memory_row (tenant_id, id, created_at, expires_at, trusted, trusted_at_first,
                     reviewed, blocked, subject, session, source, written_by, key, source_ref, held_because, flags,
                     derived_from, metadata, content)
                 VALUES ($1, $2, $3, $4, $5, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18) RETURNING *",
            &[BIGINT, UUID, TIMESTAMP, TIMESTAMP, BOOL, BOOL, BOOL, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXTS, UUIDS, JSONB, TEXT],
        );
        static EMBEDDING: Statement = Statement::new(
            "INSERT INTO agent_memory.memory_embedding (tenant_id, id, vector) VALUES ($1, $2, $3)",
            &[BIGINT, UUID, REALS],
        );
        static EDGES: Statement = Statement::new(
            "INSERT INTO agent_memory.lineage_edge (tenant_id, child, parent) SELECT $1, $2, unnest($3)",
            &[BIGINT, UUID, UUIDS],
        );
        let (tenant, context, trusted) = (self.tenant.id, &self.caller.context, held_because.is_none());
        let flags = flags::flags(self.content, &self.tenant.tool_names);
        let rows = INSERT.run(&values![
            tenant,
            id,
            ids::time_of(id),
            self.expiry(ids::time_of(id)),
            trusted,
            trusted && context.access == Access::Reviewer,
            parents.blocked,
            self.caller.subject(),
            self.caller.session(),
            self.source.name.as_str(),
            context.role_name.as_str(),
            self.key,
            self.source_ref,
            held_because,
            (!flags.is_empty()).then_some(&flags[..]),
            (!self.parents.is_empty()).then_some(&self.parents[..]),
            &self.metadata,
            self.content,
        ]);
        if let Some(vector) = self.vector.as_deref() {
            EMBEDDING.run(&values![tenant, id, vector]);
        }
        if !parents.linked.is_empty() {
            EDGES.run(&values![tenant, id, &parents.linked[..]]);
        }
        rows
    }
}
