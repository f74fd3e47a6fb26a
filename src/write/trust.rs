//! Rule 3: whether a write is trusted.

use super::history::{self, History, repeat_hash};
use super::parents::Parents;
use super::request::{Kind, Write};
use super::{fact, observe};
use crate::caller::access::Access;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::varlena::Text;
use crate::tenant::source::OPERATOR;
use pgrx::pg_extern;

/// The first reason to hold it, if there is any.
pub fn held_because(write: &Write, parents: &Parents, history: &History) -> Option<&'static str> {
    let (context, subject, is_fact) = (&write.caller.context, write.subject(), write.kind == Kind::Fact);
    // An old snapshot must not hide a mark or a quarantine.
    let snapshot = Snapshot::latest();
    // A mark says that the session's model may have been misled. That model did not write a turn, a fact, an
    // operator's memory or a user's own correction.
    let heeds_mark =
        write.kind == Kind::Plain && write.source.name != OPERATOR && context.access != Access::SelfService;
    let claim = Claim {
        tenant: context.tenant,
        subject,
        content: write.content,
        key: write.key,
        source: &write.source.name,
    };
    if context.access == Access::Sandbox {
        Some("sandbox")
    } else if !write.source.trusted {
        Some("untrusted_source")
    } else if write.kind == Kind::Pasted {
        Some("pasted")
    } else if heeds_mark && observe::is_observed(context.tenant, subject, write.caller.session(), &snapshot) {
        Some("observed_session")
    } else if !parents.trusted || parents.blocked || (is_fact && !fact::is_grounded(write, parents)) {
        Some("untrusted_parent")
    } else if let Some(reason) = claim.overruled_because(&snapshot) {
        Some(reason)
    } else if is_fact
        && history.later_version(write).is_none()
        && history.current().is_some_and(|version| version.is_pinned)
    {
        Some("pinned_key")
    } else if is_fact && fact::has_unsupported_value(write, parents) {
        Some("unsupported_value")
    } else {
        None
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
        if repeats_quarantined {
            Some("quarantined_text")
        } else if self.source != OPERATOR
            && self
                .key
                .is_some_and(|key| history::has_operator_version(self.tenant, self.subject, key, snapshot))
        {
            Some("operator_key")
        } else {
            None
        }
    }
}

#[pg_extern(sql = false)]
fn overruled_because(
    tenant: i64,
    subject: Option<&str>,
    content: &str,
    key: Option<&str>,
    source: &str,
) -> Option<&'static str> {
    Claim { tenant, subject, content, key, source }.overruled_because(&Snapshot::latest())
}
