//! `remember`. Rules 2 and 4: the server stamps the provenance, and only a reviewer writes without a subject.

use crate::access::{Access, deny};
use crate::context::Caller;
use crate::gate::memory_columns;
use crate::history::History;
use crate::index::{self, Audience};
use crate::log::Event;
use crate::pg::array::List;
use crate::pg::call::{Call, export};
use crate::pg::json::Jsonb;
use crate::pg::row::Row;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::time::{self, Timestamp};
use crate::pg::value::{Interval, Value, values};
use crate::pg::{Code, fail, system};
use crate::source::Source;
use crate::tenant::{self, Tenant};
use crate::trust::{self, OPERATOR, Parents};
use crate::{ids, input, scope};
use agent_memory_search::Id;

const MAX_PARENTS: usize = 256;

/// A call's arguments, checked.
pub struct Write<'a> {
    pub caller: Caller,
    tenant: Tenant,
    pub content: &'a str,
    pub source_name: &'a str,
    pub source: Source,
    source_ref: Option<&'a str>,
    vector: Option<Vec<f32>>,
    pub key: Option<&'a str>,
    pub metadata: Jsonb<'a>,
    ttl: Option<Interval>,
    pub parents: Vec<Id>,
}

impl<'a> Write<'a> {
    fn read(call: &'a Call) -> Self {
        let caller = Caller::enter(call, 8, &[Access::Agent, Access::Sandbox, Access::Reviewer]);
        system::require_writable(c"remember()");
        let content = input::required_text("content", call.optional(0));
        let source_name = input::required_text("source", call.optional(1));
        if caller.context.access != Access::Reviewer {
            if source_name == OPERATOR {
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
        tenant::lock(caller.context.tenant, false);
        let snapshot = Snapshot::latest();
        let tenant = Tenant::get(caller.context.tenant, &snapshot);
        Self {
            content,
            source_name,
            source: Source::get(tenant.id, source_name, &snapshot),
            source_ref: input::text("source_ref", call.optional(2)),
            vector: call.optional(3).map(|array| input::embedding(array, tenant.dimensions)),
            key: input::text("key", call.optional(4)),
            metadata: input::metadata(call.optional(5)),
            ttl: call.optional(6),
            parents: call
                .optional(7)
                .map(|array| input::ids("derived_from", array, MAX_PARENTS))
                .unwrap_or_default(),
            caller,
            tenant,
        }
    }

    fn expiry(&self, start: Timestamp) -> Option<Timestamp> {
        self.source.expiry(self.source_name, start, self.ttl)
    }

    /// `None` if something changed under it.
    fn attempt(&self, parents: &Parents) -> Option<Row<'a>> {
        let history = History::take_turn(self);
        let held_because = trust::held_because(self, parents, &history);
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
        Event { action: "remember", memory: Some((id, trusted)), source: self.source_name, held_because }
            .append(&self.caller);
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

    fn insert(&self, id: Id, held_because: Option<&str>, parents: &Parents) -> Row<'a> {
        use spi::{BIGINT, BOOL, JSONB, TEXT, TEXTS, TIMESTAMP, UUID, UUIDS};
        static INSERT: Statement = Statement::new(
            concat!(
                "INSERT INTO agent_memory.memory_row (tenant_id, id, created_at, expires_at, trusted, trusted_at_first,
                     reviewed, blocked, subject, session, source, written_by, key, source_ref, held_because, flags,
                     derived_from, metadata, content)
                 VALUES ($1, $2, $3, $4, $5, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
                 RETURNING ",
                memory_columns!()
            ),
            &[BIGINT, UUID, TIMESTAMP, TIMESTAMP, BOOL, BOOL, BOOL, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXTS, UUIDS, JSONB, TEXT],
        );
        let (tenant, context, trusted) =
            (Value::of(self.tenant.id), &self.caller.context, held_because.is_none());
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
            self.source_name,
            context.role_name.as_str(),
            self.key,
            self.source_ref,
            held_because,
            input::flags(self.content, &self.tenant.tool_names),
            (!self.parents.is_empty()).then_some(List(&self.parents)),
            self.metadata,
            self.content,
        ]);
        if let Some(vector) = self.vector.as_deref() {
            Table::write(c"memory_embedding").insert(&[
                (c"tenant_id", tenant),
                (c"id", Value::of(id)),
                (c"vector", Value::of(vector)),
            ]);
        }
        for parent in &parents.linked {
            Table::write(c"lineage_edge").insert(&[
                (c"tenant_id", tenant),
                (c"parent", Value::of(*parent)),
                (c"child", Value::of(id)),
            ]);
        }
        rows[0]
    }
}

fn remember(call: &Call) -> Value<'static> {
    let write = Write::read(call);
    scope::maintain(write.tenant.id);
    let parents = Parents::check(&write);
    loop {
        if let Some(row) = write.attempt(&parents) {
            return call.row(&row.values());
        }
    }
}

export! {
    am_remember => remember,
}
