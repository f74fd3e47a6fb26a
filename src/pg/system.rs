//! Facts about the server, the transaction and roles.

use super::arena::scratch;
use super::row::{Columns, Row};
use pgrx::pg_sys::{self, Datum};
use std::ffi::CStr;

pub fn database() -> u32 {
    // SAFETY: set once, when the process connects.
    unsafe { pg_sys::MyDatabaseId.to_u32() }
}

/// The same on a replica, and different after a restore or pg_upgrade.
pub fn cluster() -> i64 {
    // SAFETY: reads the control file's copy in shared memory.
    unsafe { pg_sys::GetSystemIdentifier() as i64 }
}

pub fn is_standby() -> bool {
    // SAFETY: reads shared memory.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// Whether the transaction keeps its first snapshot.
pub fn is_repeatable() -> bool {
    // SAFETY: a variable of this process.
    unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
}

pub fn require_writable(call: &CStr) {
    // SAFETY: raises or returns.
    unsafe { pg_sys::PreventCommandIfReadOnly(call.as_ptr()) }
}

/// Later subtransactions have higher numbers.
pub fn subtransaction() -> u32 {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// The version of the extension's SQL in this database, if it is installed.
pub fn installed_version() -> Option<String> {
    // SAFETY: a scan of a catalog by its name index, closed before the row's text is given up.
    unsafe {
        let catalog = pg_sys::table_open(pg_sys::ExtensionRelationId, pg_sys::AccessShareLock as _);
        let (mut key, name) = (pg_sys::ScanKeyData::default(), Datum::from(c"agent_memory".as_ptr()));
        let (column, equal) =
            (pg_sys::Anum_pg_extension_extname as i16, pg_sys::BTEqualStrategyNumber as u16);
        pg_sys::ScanKeyInit(&mut key, column, equal, pg_sys::F_NAMEEQ.into(), name);
        let scan = pg_sys::systable_beginscan(
            catalog,
            pg_sys::ExtensionNameIndexId.into(),
            true,
            std::ptr::null_mut(),
            1,
            &mut key,
        );
        let row = pg_sys::systable_getnext(scan)
            .as_ref()
            .map(|tuple| Row::new(*tuple, Columns::new((*catalog).rd_att)));
        let version = row.map(|row| row.get(c"extversion"));
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(catalog, pg_sys::AccessShareLock as _);
        version
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Role(pub u32);

impl Role {
    /// The role after SET ROLE, also inside a definer function.
    pub fn caller() -> Self {
        // SAFETY: a variable of this process.
        Self(unsafe { pg_sys::GetOuterUserId() }.to_u32())
    }

    pub fn named(name: &CStr) -> Option<Self> {
        // SAFETY: a catalog lookup.
        Some(Self(unsafe { pg_sys::get_role_oid(name.as_ptr(), true) }.to_u32())).filter(|role| role.0 != 0)
    }

    /// `None` once it has been dropped.
    pub fn name(self) -> Option<String> {
        // SAFETY: a catalog lookup, which gives a C string or NULL.
        scratch(|| unsafe {
            let name = pg_sys::GetUserNameFromId(self.0.into(), true);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        })
    }

    pub fn is_superuser(self) -> bool {
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::superuser_arg(self.0.into()) }
    }

    /// Whether it is `other` or inherits from it. A superuser would pass for any role, so it inherits nothing.
    pub fn acts_as(self, other: Self) -> bool {
        // SAFETY: a catalog lookup.
        self == other
            || (!self.is_superuser() && unsafe { pg_sys::has_privs_of_role(self.0.into(), other.0.into()) })
    }

    /// Whether it was granted `other`, with inheritance or without.
    pub fn is_member_of(self, other: Self) -> bool {
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::is_member_of_role_nosuper(self.0.into(), other.0.into()) }
    }
}

/// The stemmers are the server's own, and may change with this.
pub const MAJOR_VERSION: i32 = pg_sys::PG_MAJORVERSION_NUM as i32;
