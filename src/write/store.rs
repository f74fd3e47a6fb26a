//! Storing one memory. Rule 2: the server stamps its provenance.

use super::history::{History, Version};
use super::log::Event;
use super::parents::Parents;
use super::request::{Kind, Write};
use super::{contention, fact, trust};
use crate::caller::access::Access;
use crate::ids;
use crate::index::{self, Audience};
use crate::pg::insert::Insert;
use crate::pg::spi::{BIGINT, BOOL, JSONB, REALS, Rows, TEXT, TEXTS, TIMESTAMP, UUID, UUIDS};
use crate::pg::time::{self, Timestamp};
use crate::pg::value::values;
use crate::pg::{Code, fail};
use agent_memory_search::{Id, flags};

/// What the rules have made of a write.
struct Outcome {
    id: Id,
    held_because: Option<&'static str>,
    expires_at: Option<Timestamp>,
    pinned: bool,
    /// For a fact that arrives after a later version of its key.
    placed_before: Option<Id>,
}

impl Write<'_> {
    /// Gives the row of the new memory, or of the one that it repeats.
    pub fn store(mut self) -> Rows {
        let _scope = self.caller.write_scope().enter();
        contention::pass_gates(&self.caller.context);
        let parents = Parents::check(&self);
        if self.kind == Kind::Fact {
            self.said_at = fact::time(&parents).or(self.said_at);
        }
        loop {
            if let Some(row) = self.attempt(&parents) {
                index::pending::flush_if_large();
                return row;
            }
        }
    }

    /// `None` if something changed under it.
    fn attempt(&self, parents: &Parents) -> Option<Rows> {
        let history = History::lock(self);
        let held_because = trust::held_because(self, parents, &history);
        let trusted = held_because.is_none();
        if let Some(twin) = history.twin(held_because) {
            history.unlock();
            return twin.repeat(self);
        }
        let (audience, placed_before) = (self.audience(trusted), history.later_version(self));
        if placed_before.is_none() && !history.replaces(trusted) && self.is_full(trusted) {
            self.refuse_as_full(trusted);
        }
        let id = ids::next_after(history.latest_version());
        let replaced = history.current().filter(|_| trusted && placed_before.is_none());
        let (expires_at, pinned) = self.lifetime(ids::time_of(id), replaced);
        let row = self.insert(&Outcome { id, held_because, expires_at, pinned, placed_before }, parents);
        history.unlock();
        let memory = Some((id, trusted));
        Event {
            action: "remember",
            memory,
            source: &self.source.name,
            held_because,
            continues_call: self.continues_call,
        }
        .append(self.caller);
        if placed_before.is_some() {
            history.settle_outdated(self, id);
        } else if !parents.blocked {
            history.supersede(self, id, trusted);
            index::pending::add(audience, id, self.content.len());
        }
        Some(row)
    }

    /// Rule 5: its expiry, and whether it stays pinned. Without a ttl of its own it inherits the time of the version
    /// that it replaces: all of it for the same text, and otherwise as much as its source allows.
    fn lifetime(&self, start: Timestamp, replaced: Option<&Version>) -> (Option<Timestamp>, bool) {
        let own = self.expiry(start);
        let Some(old) = replaced.filter(|_| self.ttl.is_none()) else { return (own, false) };
        // For ever compares as the latest time.
        let time = |end: Option<Timestamp>| end.unwrap_or(Timestamp::MAX);
        let allowed = if old.has_same_content { None } else { self.source.latest_expiry(start) };
        let inherited = std::cmp::min_by_key(old.expires_at, allowed, |end| time(*end));
        (std::cmp::max_by_key(own, inherited, |end| time(*end)), old.is_pinned && old.has_same_content)
    }

    fn audience(&self, trusted: bool) -> Audience {
        Audience::new(self.tenant.id, self.subject(), trusted)
    }

    fn quota(&self, trusted: bool) -> i64 {
        if trusted { self.tenant.max_trusted } else { self.tenant.max_held }
    }

    pub fn is_full(&self, trusted: bool) -> bool {
        index::pending::size(&self.audience(trusted)) >= self.quota(trusted)
    }

    fn refuse_as_full(&self, trusted: bool) -> ! {
        let side = if trusted { "trusted" } else { "held" };
        let owner =
            self.subject().map_or("the shared audience".to_owned(), |name| format!("subject \"{name}\""));
        fail(
            Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
            format!("{owner} has reached its quota of {} {side} memories", self.quota(trusted)),
            format!("Forget or review some, or have an admin raise max_{side} with alter_tenant."),
        );
    }

    fn insert(&self, outcome: &Outcome, parents: &Parents) -> Rows {
        static MEMORY: Insert = Insert::new(
            c"memory_row",
            "INSERT INTO agent_memory.memory_row (tenant_id, id, created_at, expires_at, said_at, trusted, trusted_at_first,
                 reviewed, blocked, born_blocked, pinned, placed_before, superseded, kind, subject, session, source, written_by,
                 key, source_ref, held_because, flags, derived_from, metadata, content)
             VALUES ($1, $2, $3, $4, $5, $6, $6, $7, $8, $8, $9, $10, $10 IS NOT NULL, $11, $12, $13, $14, $15, $16, $17, $18,
                     $19, $20, $21, $22)
             RETURNING *",
            &[
                BIGINT, UUID, TIMESTAMP, TIMESTAMP, TIMESTAMP, BOOL, BOOL, BOOL, BOOL, UUID, TEXT, TEXT, TEXT, TEXT, TEXT,
                TEXT, TEXT, TEXT, TEXTS, UUIDS, JSONB, TEXT,
            ],
        );
        static EMBEDDING: Insert = Insert::new(
            c"memory_embedding",
            "INSERT INTO agent_memory.memory_embedding (tenant_id, id, vector) VALUES ($1, $2, $3)",
            &[BIGINT, UUID, REALS],
        );
        let (context, trusted) = (&self.caller.context, outcome.held_because.is_none());
        let flags = flags::flags(self.content, &self.tenant.tool_names);
        let row = MEMORY.run(&values![
            self.tenant.id,
            outcome.id,
            ids::time_of(outcome.id),
            outcome.expires_at,
            self.said_at.filter(|said| *said < time::now()),
            trusted,
            trusted && context.access == Access::Reviewer,
            parents.blocked,
            outcome.pinned,
            outcome.placed_before,
            self.kind.stored(),
            self.subject(),
            self.caller.session(),
            self.source.name.as_str(),
            context.role_name.as_str(),
            self.key,
            self.source_ref,
            outcome.held_because,
            (!flags.is_empty()).then_some(&flags[..]),
            (!self.parents.is_empty()).then_some(&self.parents[..]),
            &self.metadata,
            self.content,
        ]);
        if let Some(vector) = self.vector.as_deref() {
            EMBEDDING.run(&values![self.tenant.id, outcome.id, vector]);
        }
        parents.link(self, outcome.id);
        row
    }
}
