//! Who may do what in a tenant.

use super::input;
use crate::pg::error::deny;
use crate::pg::snapshot::Snapshot;
use crate::pg::system::{self, Role};
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::varlena::Text;
use crate::pg::{Code, fail, version, worker};
use crate::tenant;
use pgrx::pg_extern;
use pgrx::pg_sys::Oid;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Agent,
    Sandbox,
    SelfService,
    Reviewer,
    Auditor,
}

impl Access {
    pub const ALL: [Self; 5] = [Self::Agent, Self::Sandbox, Self::SelfService, Self::Reviewer, Self::Auditor];

    pub fn name(self) -> &'static str {
        ["agent", "sandbox", "self_service", "reviewer", "auditor"][self as usize]
    }

    pub fn sees_held(self) -> bool {
        matches!(self, Self::Sandbox | Self::SelfService)
    }

    /// A person, for whom a subject is a target and not a boundary.
    pub fn oversees(self) -> bool {
        matches!(self, Self::Reviewer | Self::Auditor)
    }
}

/// In the order of `Access::ALL`.
fn granted(role: Role, tenant: i64, snapshot: &Snapshot) -> Vec<Access> {
    let table = Table::read(c"access_grant");
    let mut scan = table.scan(c"access_grant_pkey", snapshot);
    let (grantee_column, mut has) = (table.column(c"role"), [false; Access::ALL.len()]);
    for level in [tenant, tenant::ALL_TENANTS] {
        scan.seek(&values![level]).for_each(|row| {
            let grantee = row.get::<Role>(grantee_column);
            let is_still_that_role = || {
                row.get::<i64>(c"cluster") == system::cluster()
                    || grantee.name() == row.optional(c"role_name")
            };
            if role.acts_as(grantee) && is_still_that_role() {
                let name: Text = row.get(c"access");
                has.iter_mut().zip(Access::ALL).for_each(|(has, access)| *has |= access.name() == &*name);
            }
        });
    }
    Access::ALL.into_iter().filter(|access| has[*access as usize]).collect()
}

fn admins() -> Option<Role> {
    Role::named(c"agent_memory_admin")
}

fn is_admin(role: Role) -> bool {
    role.is_superuser() || admins().is_some_and(|admins| role.acts_as(admins))
}

/// The tenant's id and the role's one kind of access to it.
pub fn check(role: Role, role_name: &str, tenant_name: &str) -> (i64, Access) {
    let snapshot = Snapshot::statement();
    let tenant = tenant::id_of(tenant_name, &snapshot);
    if tenant.is_none() && is_admin(role) {
        unknown(tenant_name);
    }
    // Others are not told which tenants exist.
    let kinds = tenant.map(|tenant| granted(role, tenant, &snapshot)).unwrap_or_default();
    let (Some(tenant), Some(&access)) = (tenant, kinds.first()) else {
        deny(
            format!(
                "role \"{role_name}\" has no access to tenant \"{tenant_name}\", or there is no such tenant"
            ),
            "Check the name, or have an admin call agent_memory.grant_access(role, access, tenant).",
        )
    };
    let also_admin = || admins().is_some_and(|admins| role.is_member_of(admins)).then_some("admin");
    if let Some(other) =
        kinds.get(1).map(|other| other.name()).or_else(also_admin).filter(|_| !access.oversees())
    {
        deny(
            format!(
                "role \"{role_name}\" is both {} and {other} for tenant \"{tenant_name}\"",
                access.name()
            ),
            "An agent, sandbox or self_service role must have no other access. Use a separate role for each.",
        );
    }
    (tenant, access)
}

fn unknown(tenant: &str) -> ! {
    fail(
        Code::ERRCODE_UNDEFINED_OBJECT,
        format!("tenant \"{tenant}\" does not exist"),
        "Create it with agent_memory.create_tenant.",
    )
}

#[pg_extern(sql = false)]
fn caller_name() -> String {
    if worker::is_worker() {
        "agent_memory worker".to_owned()
    } else {
        Role::caller().name().unwrap_or_default()
    }
}

#[pg_extern(sql = false)]
fn require_admin() {
    version::require_same_version();
    if !is_admin(Role::caller()) {
        deny(
            format!("role \"{}\" is not an admin of agent_memory", caller_name()),
            "Run this as a superuser or as a member of agent_memory_admin.",
        );
    }
}

#[pg_extern(sql = false)]
fn administer(tenant: Option<&str>, exclusive: bool) -> i64 {
    require_admin();
    let name = input::required_text("tenant", tenant);
    let find = || tenant::id_of(name, &Snapshot::latest()).unwrap_or_else(|| unknown(name));
    let mut id = find();
    // It may be dropped, and even made again, while we wait.
    loop {
        tenant::lock(id, exclusive);
        if std::mem::replace(&mut id, find()) == id {
            return id;
        }
    }
}

#[pg_extern(sql = false)]
fn access_of(role: Oid, tenant: i64) -> Vec<&'static str> {
    granted(Role(role.to_u32()), tenant, &Snapshot::statement()).into_iter().map(Access::name).collect()
}

#[pg_extern(sql = false)]
fn cluster_id() -> i64 {
    system::cluster()
}

#[pg_extern(sql = false)]
fn kinds_of_access() -> Vec<&'static str> {
    Access::ALL.map(Access::name).to_vec()
}
