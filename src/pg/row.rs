//! A row of a table or of a statement's result.

use super::value::{FromSql, Tid};
use pgrx::PgTupleDesc;
use pgrx::pg_sys::{self, Datum, FormData_pg_attribute};
use std::ffi::CStr;
use std::marker::PhantomData;

/// The names and types of a row's columns.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub(super) descriptor: pg_sys::TupleDesc,
    pub(super) attributes: &'a [FormData_pg_attribute],
}

impl<'a> Columns<'a> {
    /// # Safety
    /// The descriptor lives for `'a`.
    #[inline]
    pub(super) unsafe fn new(descriptor: pg_sys::TupleDesc) -> Self {
        // SAFETY: by the caller. The attributes are an array, whose place differs between versions.
        let attributes = unsafe {
            let all = PgTupleDesc::from_pg_unchecked(descriptor);
            all.get(0).map_or(&[][..], |first| std::slice::from_raw_parts(first, all.len()))
        };
        Self { descriptor, attributes }
    }

    #[inline]
    pub(super) fn find(self, name: &[u8]) -> Option<usize> {
        self.attributes.iter().position(|column| {
            let own: &[u8] = bytemuck::cast_slice(&column.attname.data);
            own[0] == name[0] && own.starts_with(name) && own.get(name.len()) == Some(&0)
        })
    }
}

pub(super) fn name_of(column: &FormData_pg_attribute) -> &[u8] {
    let name = CStr::from_bytes_until_nul(bytemuck::cast_slice(&column.attname.data));
    name.expect("a name that ends").to_bytes()
}

/// A column's name or, for hot loops, its place from 0.
pub trait Column: Copy {
    fn place(self, columns: Columns) -> usize;
}

impl Column for usize {
    #[inline]
    fn place(self, _: Columns) -> usize {
        self
    }
}

impl Column for &CStr {
    #[inline]
    fn place(self, columns: Columns) -> usize {
        columns.find(self.to_bytes()).unwrap_or_else(|| panic!("no column {self:?}"))
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    tuple: pg_sys::HeapTupleData,
    pub(super) columns: Columns<'a>,
    /// Each column's value and whether it is NULL, once the row has been taken apart.
    parts: Option<(&'a [Datum], &'a [bool])>,
    lifetime: PhantomData<&'a pg_sys::HeapTupleHeaderData>,
}

impl<'a> Row<'a> {
    /// # Safety
    /// The tuple has these columns, and lives for `'a`.
    #[inline]
    pub(super) unsafe fn new(tuple: pg_sys::HeapTupleData, columns: Columns<'a>) -> Self {
        Self { tuple, columns, parts: None, lifetime: PhantomData }
    }

    #[inline]
    pub fn optional<T: FromSql<'a>>(self, column: impl Column) -> Option<T> {
        let place = column.place(self.columns);
        assert!(
            T::TYPES.contains(&self.columns.attributes[place].atttypid),
            "column {place} has another type"
        );
        // SAFETY: by `new` and the assertion.
        self.datum(place).map(|datum| unsafe { T::from_sql(datum) })
    }

    /// It points into the row. A column past the end of the tuple reads as its default.
    #[inline]
    pub(super) fn datum(mut self, place: usize) -> Option<Datum> {
        if let Some((datums, nulls)) = self.parts {
            return (!nulls[place]).then_some(datums[place]);
        }
        assert!(place < self.columns.attributes.len());
        let (descriptor, mut is_null) = (self.columns.descriptor, false);
        // SAFETY: by `new` and the assertion.
        let datum =
            unsafe { pg_sys::heap_getattr(&mut self.tuple, place as i32 + 1, descriptor, &mut is_null) };
        (!is_null).then_some(datum)
    }

    /// Of a column that is NOT NULL.
    #[inline]
    pub fn get<T: FromSql<'a>>(self, column: impl Column) -> T {
        self.optional(column).expect("a column that is not null")
    }

    /// For reading several columns. Otherwise each read walks the row from its start.
    #[inline]
    pub fn taken_apart<T>(mut self, read: impl FnOnce(Row) -> T) -> T {
        const MOST_COLUMNS: usize = 48;
        if self.parts.is_some() || self.columns.attributes.len() > MOST_COLUMNS {
            return read(self);
        }
        let (mut datums, mut nulls) = ([Datum::null(); MOST_COLUMNS], [true; MOST_COLUMNS]);
        let descriptor = self.columns.descriptor;
        // SAFETY: by `new`; both buffers have room for every column.
        unsafe {
            pg_sys::heap_deform_tuple(&mut self.tuple, descriptor, datums.as_mut_ptr(), nulls.as_mut_ptr())
        };
        read(Row { parts: Some((&datums, &nulls)), ..self })
    }

    pub(super) fn tuple(self) -> pg_sys::HeapTupleData {
        self.tuple
    }

    /// Of a table's row.
    pub fn tid(self) -> Tid {
        self.tuple.t_self.into()
    }

    /// Whether the running transaction wrote this version of a table's row.
    pub fn is_own(self) -> bool {
        // SAFETY: by `new`.
        unsafe {
            pg_sys::TransactionIdIsCurrentTransactionId(pg_sys::htup::HeapTupleHeaderGetXmin(
                self.tuple.t_data,
            ))
        }
    }
}

impl From<pg_sys::ItemPointerData> for Tid {
    fn from(pointer: pg_sys::ItemPointerData) -> Self {
        bytemuck::cast([pointer.ip_blkid.bi_hi, pointer.ip_blkid.bi_lo, pointer.ip_posid])
    }
}

impl Tid {
    pub(super) fn pointer(self) -> pg_sys::ItemPointerData {
        let [bi_hi, bi_lo, ip_posid]: [u16; 3] = bytemuck::cast(self);
        pg_sys::ItemPointerData { ip_blkid: pg_sys::BlockIdData { bi_hi, bi_lo }, ip_posid }
    }
}
