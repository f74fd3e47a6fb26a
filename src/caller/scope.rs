//! Which rows the policies show. It follows from the context, unless running code has entered another scope.
//!
//! A scope lasts as long as the guard that `enter` gives: a Rust variable, or a PL/pgSQL variable of type `_scope`.

use super::context;
use crate::pg::call::{Call, Returned};
use crate::pg::memory;
use pgrx::pg_extern;
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The subject's live, trusted memories, the shared ones, and what `Shows` adds.
    Reader,
    /// The subject's rows in any state, to read and to change, and the shared memories to read.
    Writer,
    /// All that a reviewer may read in the tenant.
    Review,
    /// Every row of the tenant.
    Maintenance,
}

impl Kind {
    /// As the policy spells it.
    fn name(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Writer => "writer",
            Self::Review => "review",
            Self::Maintenance => "maintenance",
        }
    }
}

/// Which of its subject's memories a reader gets beyond an agent's. Never one that is blocked or has expired.
#[derive(Clone, Copy, Default)]
pub struct Shows {
    pub held: bool,
    pub superseded: bool,
    pub forgotten: bool,
}

#[derive(Clone)]
pub struct Scope {
    pub tenant: i64,
    pub kind: Kind,
    pub shows: Shows,
    /// `None` stands for the shared memories.
    pub subject: Option<Rc<str>>,
}

// The innermost is last.
thread_local!(static ENTERED: RefCell<Vec<Rc<Scope>>> = const { RefCell::new(Vec::new()) });

#[must_use = "the scope ends when this is dropped"]
pub struct Entered(Rc<Scope>);

impl Drop for Entered {
    fn drop(&mut self) {
        if memory::is_exhausted() {
            return;
        }
        ENTERED.with_borrow_mut(|entered| entered.retain(|scope| !Rc::ptr_eq(scope, &self.0)));
    }
}

impl Scope {
    pub fn reader(tenant: i64, subject: Option<Rc<str>>, with_held: bool) -> Self {
        Self { tenant, kind: Kind::Reader, shows: Shows { held: with_held, ..Shows::default() }, subject }
    }

    pub fn writer(tenant: i64, subject: Option<Rc<str>>) -> Self {
        Self { tenant, kind: Kind::Writer, shows: Shows::default(), subject }
    }

    pub fn maintenance(tenant: i64) -> Self {
        Self { tenant, kind: Kind::Maintenance, shows: Shows::default(), subject: None }
    }

    pub fn enter(&self) -> Entered {
        let scope = Rc::new(self.clone());
        ENTERED.with_borrow_mut(|entered| entered.push(scope.clone()));
        Entered(scope)
    }

    fn current() -> Self {
        ENTERED.with_borrow(|entered| entered.last().map(|scope| Self::clone(scope))).unwrap_or_else(|| {
            let context = context::current();
            let reader = Self::reader(context.tenant, context.subject.clone(), context.access.sees_held());
            if context.access.oversees() { Self { kind: Kind::Review, ..reader } } else { reader }
        })
    }
}

#[pg_extern(sql = false)]
fn maintenance_scope<'a>(call: Call<'a>, tenant: i64) -> Option<Returned<'a>> {
    call.holding(Scope::maintenance(tenant).enter())
}

#[pg_extern(sql = false)]
fn reader_scope<'a>(
    call: Call<'a>,
    tenant: i64,
    subject: Option<&str>,
    with_held: bool,
) -> Option<Returned<'a>> {
    call.holding(Scope::reader(tenant, subject.map(Rc::from), with_held).enter())
}

#[pg_extern(sql = false)]
fn scope_tenant() -> i64 {
    Scope::current().tenant
}

#[pg_extern(sql = false)]
fn scope_kind() -> &'static str {
    Scope::current().kind.name()
}

#[pg_extern(sql = false)]
fn scope_shows(state: &str) -> bool {
    let shows = Scope::current().shows;
    match state {
        "held" => shows.held,
        "superseded" => shows.superseded,
        "forgotten" => shows.forgotten,
        _ => false,
    }
}

/// The index names the shared audience by an empty subject.
#[pg_extern(sql = false)]
fn scope_covers(subject: Option<&str>) -> bool {
    let scope = Scope::current();
    matches!(scope.kind, Kind::Review | Kind::Maintenance)
        || subject.filter(|name| !name.is_empty()) == scope.subject.as_deref()
}
