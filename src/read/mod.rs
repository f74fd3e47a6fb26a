//! Giving memories back: call, caller, index, policy, record, rows.

mod by_id;
mod criteria;
mod list;
mod lookup;
mod prompt;
mod recall;
mod recheck;
pub mod record;

use crate::caller::Caller;
use crate::caller::access::Access;
use crate::caller::context::Named;
use crate::caller::scope::Scope;

/// Reviewers and auditors are shown what an agent would see.
fn enter(named: Named) -> (Caller, Scope) {
    let caller = Caller::enter(named, &Access::ALL);
    record::require_recordable();
    let with_held = caller.context.access.sees_held();
    let scope = Scope::reader(caller.context.tenant, caller.subject.clone(), with_held);
    (caller, scope)
}
