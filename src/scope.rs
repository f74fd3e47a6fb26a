//! What the policies show. It follows from the context, unless the running function has chosen otherwise; such
//! a choice ends when that function returns or fails.

use crate::access::Access;
use crate::context;
use crate::pg::call::{Call, export};
use crate::pg::value::Value;
use std::cell::RefCell;
use std::rc::Rc;

/// The letters are those in the policy.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Kind {
    Agent = b'a',
    Sandbox = b's',
    Review = b'r',
    Maintenance = b'm',
}

#[derive(Clone)]
pub struct Scope {
    pub tenant: i64,
    pub kind: Kind,
    pub subject: Option<Rc<str>>,
}

thread_local! {
    static CHOSEN: RefCell<Option<Scope>> = const { RefCell::new(None) };
    static OUTER: RefCell<Vec<Option<Scope>>> = const { RefCell::new(Vec::new()) };
}

pub fn save() {
    OUTER.with_borrow_mut(|outer| outer.push(CHOSEN.with_borrow(Clone::clone)));
}

pub fn restore() {
    CHOSEN.set(OUTER.with_borrow_mut(Vec::pop).flatten());
}

pub fn reset() {
    CHOSEN.take();
}

pub fn maintain(tenant: i64) {
    CHOSEN.set(Some(Scope { tenant, kind: Kind::Maintenance, subject: None }));
}

impl Scope {
    /// What an agent, or a sandbox, sees for this subject.
    pub fn audience(tenant: i64, subject: Option<Rc<str>>, with_held: bool) -> Self {
        Self { tenant, kind: if with_held { Kind::Sandbox } else { Kind::Agent }, subject }
    }

    /// If `work` fails, the calling function's end restores the scope.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CHOSEN.replace(Some(self.clone()));
        let result = work();
        CHOSEN.set(outer);
        result
    }

    fn current() -> Self {
        CHOSEN.with_borrow(Clone::clone).unwrap_or_else(|| {
            let context = context::current();
            let audience =
                Self::audience(context.tenant, context.subject.clone(), context.access == Access::Sandbox);
            if context.access.oversees() { Self { kind: Kind::Review, ..audience } } else { audience }
        })
    }
}

export! {
    am_maintain => |call: &Call| maintain(call.get(0)),
    am_scope_tenant => |_| Scope::current().tenant,
    am_scope_kind => |_| Scope::current().kind as u8,
    am_scope_subject => |_| Value::of(Scope::current().subject.as_deref()),
}
