//! Rule 9: the entries in the write log that the library makes itself. SQL uses `_log`.

use crate::context::Caller;
use crate::ids;
use crate::pg::json::Jsonb;
use crate::pg::table::Table;
use crate::pg::value::Value;
use agent_memory_search::Id;

pub struct Event<'a> {
    pub action: &'a str,
    /// Its id, and whether it is trusted.
    pub memory: Option<(Id, bool)>,
    pub source: &'a str,
    pub held_because: Option<&'static str>,
}

impl Event<'_> {
    pub fn append(&self, caller: &Caller) {
        self.append_as(ids::next(), caller);
    }

    pub fn append_as(&self, id: Id, caller: &Caller) {
        let detail = self
            .held_because
            .map(|why| Jsonb::parse(&serde_json::json!({ "held_because": why }).to_string()));
        Table::write(c"write_event").insert(&[
            (c"tenant_id", Value::of(caller.context.tenant)),
            (c"id", Value::of(id)),
            (c"at", Value::of(ids::time_of(id))),
            (c"memory_id", Value::of(self.memory.map(|(id, _)| id))),
            (c"trusted", Value::of(self.memory.map(|(_, trusted)| trusted))),
            (c"action", Value::of(self.action)),
            (c"actor", Value::of(caller.context.role_name.as_str())),
            (c"subject", Value::of(caller.subject())),
            (c"session", Value::of(caller.session())),
            (c"source", Value::of(self.source)),
            (c"detail", Value::of(detail)),
        ]);
    }
}
