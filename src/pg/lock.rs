//! Advisory locks of classes that SQL cannot name, so no user can hold or release them.

use pgrx::pg_sys;

#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Class {
    /// Shared by a tenant's writers.
    Writes = 0x616d,
    /// Shared by whoever merges a tenant's segments.
    Upkeep,
    /// One text or key, for the moment that it is being written.
    Claim,
    /// One audience, for the moment that a segment takes its position.
    Position,
    /// One subject, while a reviewer waits for its memories.
    Gate,
    /// One backend, while it holds memories for an agent.
    Yielding,
}

#[derive(Clone, Copy)]
pub struct Lock {
    tag: pg_sys::LOCKTAG,
    mode: pg_sys::LOCKMODE,
}

impl Lock {
    pub fn new(class: Class, key: i64, exclusive: bool) -> Self {
        let tag = pg_sys::LOCKTAG {
            locktag_field1: super::system::database(),
            locktag_field2: (key >> 32) as u32,
            locktag_field3: key as u32,
            locktag_field4: class as u16,
            locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
            locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
        };
        Self { tag, mode: if exclusive { pg_sys::ExclusiveLock } else { pg_sys::ShareLock } as _ }
    }

    /// Conflicts with DROP DATABASE, and with using the database as a template.
    pub fn database(oid: u32) -> Self {
        let tag = pg_sys::LOCKTAG {
            locktag_field2: pg_sys::DatabaseRelationId.to_u32(),
            locktag_field3: oid,
            locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
            ..Default::default()
        };
        Self { tag, mode: pg_sys::RowExclusiveLock as _ }
    }

    /// Conflicts with DROP EXTENSION, which takes it before it locks any table.
    pub fn extension() -> Self {
        // SAFETY: a catalog lookup, in a transaction.
        let oid = unsafe { pg_sys::get_extension_oid(c"agent_memory".as_ptr(), true) };
        let tag = pg_sys::LOCKTAG {
            locktag_field1: super::system::database(),
            locktag_field2: pg_sys::ExtensionRelationId.to_u32(),
            ..Self::database(oid.to_u32()).tag
        };
        Self { tag, mode: pg_sys::AccessShareLock as _ }
    }

    /// Holds it to the end of the transaction, or until `release`.
    pub fn acquire(self) {
        // SAFETY: a well-formed tag, in a transaction.
        unsafe { pg_sys::LockAcquire(&self.tag, self.mode, false, false) };
    }

    pub fn try_acquire(self) -> bool {
        // SAFETY: as in `acquire`.
        unsafe {
            pg_sys::LockAcquire(&self.tag, self.mode, false, true)
                != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
        }
    }

    /// Waits until nobody shares it, without holding up others who only wait.
    pub fn wait_until_free(self) {
        let passing = Self { mode: pg_sys::RowExclusiveLock as _, ..self };
        passing.acquire();
        passing.release();
    }

    /// Whether another transaction has it.
    pub fn is_taken(self) -> bool {
        let is_free = self.try_acquire();
        if is_free {
            self.release();
        }
        !is_free
    }

    pub fn release(self) {
        // SAFETY: as in `acquire`.
        unsafe { pg_sys::LockRelease(&self.tag, self.mode, false) };
    }
}
