//! SQL values to Rust and back. The SQL declarations fix each value's type.

use super::array::Array;
use agent_memory_search::Id;
use pgrx::pg_sys::{self, Datum};
use std::marker::PhantomData;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) datum: Option<Datum>,
    lifetime: PhantomData<&'a ()>,
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self { datum: None, lifetime: PhantomData };

    pub(super) fn new(datum: Datum, is_null: bool) -> Self {
        Self { datum: (!is_null).then_some(datum), lifetime: PhantomData }
    }

    pub fn of(value: impl ToSql) -> Self {
        Self { datum: value.to_sql(), lifetime: PhantomData }
    }

    pub fn is_null(self) -> bool {
        self.datum.is_none()
    }

    /// Of a bytea that is not NULL.
    #[inline]
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.with_whole(|whole| read(whole.get().expect("bytes that are not null")))
    }

    /// Of an array that is not NULL.
    #[inline]
    pub fn with_array<T>(self, read: impl FnOnce(Array) -> T) -> T {
        self.with_whole(|whole| read(whole.get().expect("an array that is not null")))
    }

    /// Frees the copy that a toasted value needs, which a loop over many would otherwise pile up.
    #[inline]
    fn with_whole<T>(self, read: impl FnOnce(Value) -> T) -> T {
        match self.datum.map(Datum::cast_mut_ptr::<pg_sys::varlena>) {
            // SAFETY: the datum is a varlena, and the borrow ends before the copy is freed.
            Some(stored) if unsafe { !pgrx::varatt_is_4b_u(stored) } => unsafe {
                let copy = pg_sys::pg_detoast_datum_copy(stored);
                let result = read(Value::new(Datum::from(copy), false));
                pg_sys::pfree(copy.cast());
                result
            },
            _ => read(self),
        }
    }

    pub fn get<T: FromSql<'a>>(self) -> Option<T> {
        // SAFETY: callers name the Rust type of the value's declared SQL type.
        self.datum.map(|datum| unsafe { T::from_sql(datum) })
    }
}

/// An array of `Value`s from anything that converts.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::pg::value::Value::of($value)),*] };
}
pub(crate) use values;

pub(super) fn split(values: &[Value]) -> (Vec<Datum>, Vec<bool>) {
    values.iter().map(|value| (value.datum.unwrap_or(Datum::null()), value.datum.is_none())).unzip()
}

pub trait FromSql<'a>: Sized {
    /// # Safety
    /// `datum` is a value of the matching SQL type, and lives for `'a`.
    unsafe fn from_sql(datum: Datum) -> Self;
}

pub trait ToSql {
    fn to_sql(self) -> Option<Datum>;
}

macro_rules! by_value {
    ($($type:ty),*) => {$(
        impl FromSql<'_> for $type {
            unsafe fn from_sql(datum: Datum) -> Self {
                datum.value() as Self
            }
        }

        impl ToSql for $type {
            fn to_sql(self) -> Option<Datum> {
                Some(Datum::from(self))
            }
        }
    )*};
}
by_value!(u8, i16, i32, u32, i64);

impl FromSql<'_> for bool {
    unsafe fn from_sql(datum: Datum) -> Self {
        datum.value() as u8 != 0
    }
}

impl ToSql for bool {
    fn to_sql(self) -> Option<Datum> {
        Some(Datum::from(self))
    }
}

impl ToSql for f64 {
    fn to_sql(self) -> Option<Datum> {
        Some(Datum::from(self.to_bits()))
    }
}

impl ToSql for () {
    fn to_sql(self) -> Option<Datum> {
        Some(Datum::null())
    }
}

impl ToSql for Value<'_> {
    fn to_sql(self) -> Option<Datum> {
        self.datum
    }
}

impl<T: ToSql> ToSql for Option<T> {
    fn to_sql(self) -> Option<Datum> {
        self?.to_sql()
    }
}

/// A row's address.
#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(2))]
pub struct Tid(pub [u8; 6]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Interval {
    pub micros: i64,
    pub days: i32,
    pub months: i32,
}

macro_rules! by_reference {
    ($($type:ty),*) => {$(
        impl FromSql<'_> for $type {
            unsafe fn from_sql(datum: Datum) -> Self {
                // SAFETY: the datum points to a value of this size.
                unsafe { datum.cast_mut_ptr::<Self>().read_unaligned() }
            }
        }

        impl ToSql for $type {
            fn to_sql(self) -> Option<Datum> {
                // SAFETY: palloc gives aligned room of the size asked for.
                unsafe {
                    let copy = pg_sys::palloc(size_of::<Self>()).cast::<Self>();
                    copy.write(self);
                    Some(Datum::from(copy))
                }
            }
        }
    )*};
}
by_reference!(Id, Tid, Interval);

impl<'a> FromSql<'a> for &'a [u8] {
    #[inline]
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: the datum is a varlena. One that is whole is read where it lies, without a copy.
        unsafe {
            let mut bytes = datum.cast_mut_ptr::<pg_sys::varlena>();
            if pgrx::varatt_is_1b_e(bytes) || pgrx::varatt_is_4b_c(bytes) {
                bytes = pg_sys::pg_detoast_datum_packed(bytes);
            }
            pgrx::varlena_to_byte_slice(bytes)
        }
    }
}

impl ToSql for &[u8] {
    fn to_sql(self) -> Option<Datum> {
        // SAFETY: bytea and text have one layout, and the length is that of the slice.
        Some(Datum::from(unsafe {
            pg_sys::cstring_to_text_with_len(self.as_ptr().cast(), self.len() as i32)
        }))
    }
}

impl<'a> FromSql<'a> for &'a str {
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: text is a varlena.
        str::from_utf8(unsafe { <&[u8]>::from_sql(datum) }).expect("text in a UTF8 database")
    }
}

impl ToSql for &str {
    fn to_sql(self) -> Option<Datum> {
        self.as_bytes().to_sql()
    }
}

impl ToSql for String {
    fn to_sql(self) -> Option<Datum> {
        self.as_str().to_sql()
    }
}
