//! Rule 1: no context, no data.
//!
//! The context is not a setting: it lives in this backend's memory until the transaction ends, out of reach of
//! SET, RESET and savepoints.

use crate::access::{self, Access, deny};
use crate::input;
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::system::Role;
use crate::pg::{Code, fail};
use crate::tenant::{self, Tenant};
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

/// The last three arguments of a call.
#[derive(Clone, Copy, Default)]
struct Named<'a> {
    tenant: Option<&'a str>,
    subject: Option<&'a str>,
    session: Option<&'a str>,
}

impl<'a> Named<'a> {
    fn read(call: &'a Call, first: usize) -> Self {
        Self {
            tenant: input::text("tenant", call.optional(first)),
            subject: input::text("subject", call.optional(first + 1)),
            session: input::text("session", call.optional(first + 2)),
        }
    }

    /// Sets the context, or checks that it stays as it is. With `targets`, a person's subject and session are not part of it.
    fn establish(self, targets: bool) -> Rc<Context> {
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

/// Who is calling, and for whom.
pub struct Caller {
    pub context: Rc<Context>,
    pub subject: Option<Rc<str>>,
    pub session: Option<Rc<str>>,
}

impl Caller {
    /// The call's arguments from `first` on are tenant, subject and session.
    pub fn enter(call: &Call, first: usize, allowed: &[Access]) -> Self {
        Self::admit(Named::read(call, first), allowed)
    }

    fn admit(named: Named, allowed: &[Access]) -> Self {
        let context = named.establish(true);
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
        let subject = named.subject.map(Rc::from).or_else(|| context.subject.clone());
        // The context's session is its own subject's, not that of any other that a reviewer names.
        let session = named
            .session
            .map(Rc::from)
            .or_else(|| context.session.clone().filter(|_| subject == context.subject));
        Self { context, subject, session }
    }

    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

const OVERSEERS: &[Access] = &[Access::Reviewer, Access::Auditor];

fn enter(call: &Call) -> i64 {
    let allowed = match call.get(0) {
        "agent" => &[Access::Agent],
        "reviewer" => &[Access::Reviewer],
        "auditor" => OVERSEERS,
        other => unreachable!("access {other}"),
    };
    let id = Caller::enter(call, 1, allowed).context.tenant;
    if allowed != OVERSEERS {
        tenant::lock(id, false);
    }
    Tenant::get(id, &Snapshot::latest()).id
}

fn set_context(call: &Call) {
    let named = Named::read(call, 0);
    input::required("tenant", named.tenant);
    named.establish(false);
}

export! {
    am_set_context => set_context,
    am_current_tenant => |_| current().tenant_name.clone(),
    am_current_subject => |_| current().subject.as_deref().map(str::to_owned),
    am_current_session => |_| current().session.as_deref().map(str::to_owned),
    am_enter => enter,
    am_audited_tenant => |_| Caller::admit(Named::default(), OVERSEERS).context.tenant,
}
