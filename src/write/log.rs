//! Rule 9: the entries in the write log that the library makes itself. SQL uses `_log`.

use crate::caller::Caller;
use crate::ids;
use crate::pg::insert::Insert;
use crate::pg::json::Jsonb;
use crate::pg::spi::{BIGINT, BOOL, JSONB, TEXT, TIMESTAMP, UUID};
use crate::pg::value::values;
use agent_memory_search::Id;
use serde_json::{Map, Value as Json};

#[derive(Default)]
pub struct Event<'a> {
    pub action: &'a str,
    /// Its id, and whether it is trusted.
    pub memory: Option<(Id, bool)>,
    pub source: &'a str,
    pub held_because: Option<&'static str>,
    /// Alerts count a call once, however many memories it stores.
    pub continues_call: bool,
}

impl Event<'_> {
    pub fn append(&self, caller: &Caller) {
        self.append_as(ids::next(), caller);
    }

    pub fn append_as(&self, id: Id, caller: &Caller) {
        static INSERT: Insert = Insert::new(
            c"write_event",
            "INSERT INTO agent_memory.write_event (tenant_id, id, at, memory_id, trusted, action, actor, subject, session, source, detail)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
            &[BIGINT, UUID, TIMESTAMP, UUID, BOOL, TEXT, TEXT, TEXT, TEXT, TEXT, JSONB],
        );
        let (memory, trusted) = self.memory.unzip();
        let mut detail = Map::new();
        detail.extend(self.held_because.map(|why| ("held_because".to_owned(), why.into())));
        detail.extend(self.continues_call.then(|| ("continues_call".to_owned(), true.into())));
        let detail = (!detail.is_empty()).then(|| Jsonb::parse(&Json::Object(detail).to_string()));
        INSERT.run(&values![
            caller.context.tenant,
            id,
            ids::time_of(id),
            memory,
            trusted,
            self.action,
            caller.context.role_name.as_str(),
            caller.subject(),
            caller.session(),
            self.source,
            detail.as_ref()
        ]);
    }
}
