//! Rule 3: whether a write is trusted.

use super::history::repeat_hash;
use super::observe;
use super::parents::Parents;
use super::request::Write;
use crate::caller::access::Access;
use crate::index::rows::is_live;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::varlena::Text;
use crate::tenant::source::OPERATOR;
use pgrx::pg_extern;

/// The first reason to hold it, if there is any.
pub fn held_because(write: &Write, parents: &Parents) -> Option<&'static str> {
    let (context, subject) = (&write.caller.context, write.caller.subject());
    // An old snapshot must not hide a mark or a quarantine.
    let snapshot = Snapshot::latest();
    if context.access == Access::Sandbox {
        Some("sandbox")
    } else if !write.source.trusted {
        Some("untrusted_source")
    } else if observe::is_observed(context.tenant, subject, write.caller.session(), &snapshot) {
        Some("observed_session")
    } else if !parents.trusted || parents.blocked {
        Some("untrusted_parent")
    } else {
        Claim {
            tenant: context.tenant,
            subject,
            content: write.content,
            key: write.key,
            source: &write.source.name,
        }
        .overruled_because(&snapshot)
    }
}

/// What a memory says and for whom, whichever way it comes in.
struct Claim<'a> {
    tenant: i64,
    subject: Option<&'a str>,
    content: &'a str,
    key: Option<&'a str>,
    source: &'a str,
}

impl Claim<'_> {
    /// The reasons that follow from what a reviewer has decided before.
    fn overruled_because(&self, snapshot: &Snapshot) -> Option<&'static str> {
        let table = Table::read(c"memory_row");
        let repeats_quarantined = table
            .scan(c"memory_row_quarantined", snapshot)
            .seek(&values![self.tenant, repeat_hash(self.subject, self.content, None, &[])])
            .any(|row| {
                row.optional::<Text>(c"subject").as_deref() == self.subject
                    && *row.get::<Text>(c"content") == *self.content
            });
        let has_operator_version = |key| {
            table
                .scan(c"memory_row_operator_key", snapshot)
                .seek(&values![self.tenant, self.subject, key])
                .any(is_live)
        };
        if repeats_quarantined {
            Some("quarantined_text")
        } else if self.source != OPERATOR && self.key.is_some_and(has_operator_version) {
            Some("operator_key")
        } else {
            None
        }
    }
}

#[pg_extern(sql = false)]
fn import_held_because(
    trusted: Option<bool>,
    tenant: i64,
    subject: Option<&str>,
    content: &str,
    key: Option<&str>,
    source: &str,
) -> Option<&'static str> {
    if trusted == Some(true) {
        Claim { tenant, subject, content, key, source }.overruled_because(&Snapshot::latest())
    } else {
        Some("imported")
    }
}
