//! Who asks, and for whom.

pub mod access;
pub mod context;
pub mod input;
pub mod scope;

use crate::pg::call::{Call, Returned};
use crate::pg::error::deny;
use crate::pg::snapshot::Snapshot;
use crate::tenant::{self, Tenant};
use access::Access;
use context::{Context, Named};
use pgrx::pg_extern;
use scope::Scope;
use std::rc::Rc;

/// Who is calling, and for whom.
#[derive(Clone)]
pub struct Caller {
    pub context: Rc<Context>,
    pub subject: Option<Rc<str>>,
    pub session: Option<Rc<str>>,
}

impl Caller {
    /// Raises unless the caller has one of these kinds of access.
    pub fn enter(named: Named, allowed: &[Access]) -> Self {
        let context = named.establish(true, allowed);
        if context.access == Access::SelfService && context.subject.is_none() {
            deny(
                "self_service acts only for a subject",
                "Pass subject => ... to this call or to set_context.",
            );
        }
        let subject = named.subject.map(Rc::from).or_else(|| context.subject.clone());
        // The context's session is its own subject's, not that of any other that a reviewer names.
        let session = named
            .session
            .map(Rc::from)
            .or_else(|| context.session.clone().filter(|_| subject == context.subject));
        Self { context, subject, session }
    }

    /// Only a reviewer's writes can reach beyond one subject.
    pub fn write_scope(&self) -> Scope {
        match self.context.access {
            Access::Reviewer => Scope::maintenance(self.context.tenant),
            _ => Scope::writer(self.context.tenant, self.subject.clone()),
        }
    }

    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

const OVERSEERS: &[Access] = &[Access::Reviewer, Access::Auditor];

#[pg_extern(sql = false)]
fn enter(access: &str, tenant: Option<&str>, subject: Option<&str>, session: Option<&str>) -> i64 {
    let named =
        |name| Access::ALL.into_iter().find(|access| access.name() == name).expect("a kind of access");
    let allowed: Vec<Access> =
        if access == "auditor" { OVERSEERS.to_vec() } else { access.split(" or ").map(named).collect() };
    let id = Caller::enter(Named::new(tenant, subject, session), &allowed).context.tenant;
    if allowed != OVERSEERS {
        tenant::lock(id, false);
    }
    Tenant::get(id, &Snapshot::latest()).id
}

#[pg_extern(sql = false)]
fn audited_tenant() -> i64 {
    Caller::enter(Named::default(), OVERSEERS).context.tenant
}

#[pg_extern(sql = false)]
fn context_access() -> &'static str {
    context::current().access.name()
}

#[pg_extern(sql = false)]
fn write_scope<'a>(call: Call<'a>) -> Option<Returned<'a>> {
    call.holding(Caller::enter(Named::default(), &Access::ALL).write_scope().enter())
}
