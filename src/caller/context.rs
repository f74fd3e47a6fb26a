//! Rule 1: no context, no data.
//!
//! The context is not a setting: it lives in this backend's memory until the transaction ends, out of reach of
//! SET, RESET and savepoints.

use super::access::{self, Access};
use super::input;
use crate::pg::error::deny;
use crate::pg::system::Role;
use crate::pg::{Code, fail};
use pgrx::pg_extern;
use std::cell::RefCell;
use std::rc::Rc;

pub struct Context {
    pub tenant: i64,
    pub tenant_name: String,
    pub subject: Option<Rc<str>>,
    pub session: Option<Rc<str>>,
    role: Role,
    pub role_name: String,
    pub access: Access,
}

thread_local!(static CONTEXT: RefCell<Option<Rc<Context>>> = const { RefCell::new(None) });

pub fn reset() {
    CONTEXT.take();
}

pub fn current() -> Rc<Context> {
    CONTEXT.with_borrow(Clone::clone).unwrap_or_else(|| {
        fail(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "no agent_memory context is set",
            "Pass tenant => ... to the call, or call agent_memory.set_context earlier in the same transaction.",
        )
    })
}

/// The context as a call names it.
#[derive(Clone, Copy, Default)]
pub struct Named<'a> {
    tenant: Option<&'a str>,
    pub(super) subject: Option<&'a str>,
    pub(super) session: Option<&'a str>,
}

impl<'a> Named<'a> {
    pub fn new(tenant: Option<&'a str>, subject: Option<&'a str>, session: Option<&'a str>) -> Self {
        Self {
            tenant: input::text("tenant", tenant),
            subject: input::text("subject", subject),
            session: input::text("session", session),
        }
    }

    /// Sets the context, or checks that it stays as it is. With `targets`, a person's subject and session are not part of it.
    pub(super) fn establish(self, targets: bool, allowed: &[Access]) -> Rc<Context> {
        let role = Role::caller();
        let binding = |access: Access| {
            if targets && access.oversees() { (None, None) } else { (self.subject, self.session) }
        };
        if let (Some(name), true) = (self.tenant, CONTEXT.with_borrow(Option::is_none)) {
            let role_name = role.name().unwrap_or_default();
            let (tenant, access) = access::check(role, &role_name, name);
            let (subject, session) = binding(access);
            let (subject, session) = (subject.map(Rc::from), session.map(Rc::from));
            CONTEXT.set(Some(Rc::new(Context {
                tenant,
                tenant_name: name.into(),
                subject,
                session,
                role,
                role_name,
                access,
            })));
        }
        let context = current();
        if role != context.role {
            deny(
                format!(
                    "the context was set by role \"{}\", not \"{}\"",
                    context.role_name,
                    role.name().unwrap_or_default()
                ),
                "Change the role before setting the context, in a new transaction.",
            );
        }
        if !allowed.contains(&context.access) {
            let needed: Vec<&str> = allowed.iter().map(|access| access.name()).collect();
            deny(
                format!(
                    "role \"{}\" has {} access to tenant \"{}\"",
                    context.role_name,
                    context.access.name(),
                    context.tenant_name
                ),
                format!("This needs a role with {} access.", needed.join(" or ")),
            );
        }
        let (subject, session) = binding(context.access);
        unchanged("tenant", Some(&context.tenant_name), self.tenant);
        unchanged("subject", context.subject.as_deref(), subject);
        unchanged("session", context.session.as_deref(), session);
        context
    }
}

fn unchanged(what: &str, set: Option<&str>, named: Option<&str>) {
    if let Some(named) = named.filter(|named| Some(*named) != set) {
        let set = set.map_or("none".to_owned(), |set| format!("\"{set}\""));
        fail(
            Code::ERRCODE_INVALID_TRANSACTION_STATE,
            format!("cannot change the context's {what} from {set} to \"{named}\""),
            "A context lasts to the end of its transaction. Commit, and begin another.",
        );
    }
}

#[pg_extern(sql = false)]
fn set_context(tenant: Option<&str>, subject: Option<&str>, session: Option<&str>) {
    Named::new(Some(input::required("tenant", tenant)), subject, session).establish(false, &Access::ALL);
}

#[pg_extern(sql = false)]
fn current_tenant() -> String {
    current().tenant_name.clone()
}

#[pg_extern(sql = false)]
fn current_subject() -> Option<String> {
    current().subject.as_deref().map(str::to_owned)
}

#[pg_extern(sql = false)]
fn current_session() -> Option<String> {
    current().session.as_deref().map(str::to_owned)
}
