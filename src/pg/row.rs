//! A row of a table, of a statement's result, or of a composite argument.

use super::value::{FromSql, Tid, Value};
use pgrx::pg_sys::{self, Datum};
use std::ffi::CStr;
use std::marker::PhantomData;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    tuple: pg_sys::HeapTupleData,
    columns: pg_sys::TupleDesc,
    lifetime: PhantomData<&'a ()>,
}

/// A column's name, or for hot loops its number, from 1.
pub trait Column: Copy {
    fn number(self, columns: Columns) -> i32;
}

#[derive(Clone, Copy)]
pub struct Columns(pub(super) pg_sys::TupleDesc);

impl Column for i32 {
    fn number(self, _: Columns) -> i32 {
        self
    }
}

impl Column for &CStr {
    fn number(self, columns: Columns) -> i32 {
        // SAFETY: the descriptor is that of a live row or table.
        let number = unsafe { pg_sys::SPI_fnumber(columns.0, self.as_ptr()) };
        assert!(number > 0, "no column {self:?}");
        number
    }
}

impl<'a> Row<'a> {
    /// # Safety
    /// The tuple has these columns, and both live for `'a`.
    pub(super) unsafe fn new(tuple: pg_sys::HeapTupleData, columns: pg_sys::TupleDesc) -> Self {
        Self { tuple, columns, lifetime: PhantomData }
    }

    #[inline]
    pub fn value(mut self, column: impl Column) -> Value<'a> {
        let mut is_null = false;
        // SAFETY: by `new`; a column past the end of the tuple reads as its default.
        let datum = unsafe {
            pg_sys::heap_getattr(
                &mut self.tuple,
                column.number(Columns(self.columns)),
                self.columns,
                &mut is_null,
            )
        };
        Value::new(datum, is_null)
    }

    #[inline]
    pub fn optional<T: FromSql<'a>>(self, column: impl Column) -> Option<T> {
        self.value(column).get()
    }

    /// Of a column that is NOT NULL.
    #[inline]
    pub fn get<T: FromSql<'a>>(self, column: impl Column) -> T {
        self.optional(column).expect("a column that is not null")
    }

    pub fn values(mut self) -> Vec<Value<'a>> {
        // SAFETY: by `new`; both buffers have room for every column.
        unsafe {
            let count = (*self.columns).natts as usize;
            let (mut datums, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
            pg_sys::heap_deform_tuple(&mut self.tuple, self.columns, datums.as_mut_ptr(), nulls.as_mut_ptr());
            datums.into_iter().zip(nulls).map(|(datum, is_null)| Value::new(datum, is_null)).collect()
        }
    }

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
        // SAFETY: an item pointer is six bytes without padding.
        Self(unsafe { std::mem::transmute::<pg_sys::ItemPointerData, [u8; 6]>(pointer) })
    }
}

impl Tid {
    pub(super) fn pointer(self) -> pg_sys::ItemPointerData {
        // SAFETY: any six bytes are an item pointer.
        unsafe { std::mem::transmute::<[u8; 6], pg_sys::ItemPointerData>(self.0) }
    }
}

impl<'a> FromSql<'a> for Row<'a> {
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: a composite value is a tuple whose header names its type.
        unsafe {
            let header: pg_sys::HeapTupleHeader = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast();
            let fields = (*header).t_choice.t_datum;
            let tuple = pg_sys::HeapTupleData {
                t_len: pgrx::varsize_4b(header.cast()) as u32,
                t_data: header,
                ..Default::default()
            };
            Self::new(tuple, pg_sys::lookup_rowtype_tupdesc_copy(fields.datum_typeid, fields.datum_typmod))
        }
    }
}
