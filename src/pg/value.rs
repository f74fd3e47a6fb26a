//! Rust values on their way into SQL, and the types that SQL values can be read as.

use super::arena::scratch;
use super::json::Jsonb;
use super::varlena::array;
use agent_memory_search::Id;
use pgrx::datum::Interval;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};

/// A row's address.
#[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(2))]
pub struct Tid(pub [u8; 6]);

/// It stays a Rust value until it meets its parameter, key or column.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i32),
    /// A bigint or a timestamptz.
    Long(i64),
    Float(f64),
    Id(Id),
    Interval(Interval),
    Text(&'a str),
    Bytes(&'a [u8]),
    Jsonb(&'a Jsonb<'a>),
    Texts(&'a [&'a str]),
    Ids(&'a [Id]),
    Tids(&'a [Tid]),
    Longs(&'a [i64]),
    Reals(&'a [f32]),
    Floats(&'a [f64]),
}

macro_rules! conversions {
    ($($variant:ident($type:ty),)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}
conversions! {
    Bool(bool), Int(i32), Long(i64), Float(f64), Id(Id), Interval(Interval), Text(&'a str), Bytes(&'a [u8]),
    Jsonb(&'a Jsonb<'a>), Texts(&'a [&'a str]), Ids(&'a [Id]), Tids(&'a [Tid]), Longs(&'a [i64]), Reals(&'a [f32]),
    Floats(&'a [f64]),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of `Value`s from anything that converts.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::pg::value::Value::from($value)),*] };
}
pub(crate) use values;

impl Value<'_> {
    /// A datum of the type that is wanted. Jsonb is lent; other values that need memory are put in the current context.
    #[inline]
    pub(super) fn datum(self, wanted: Oid) -> Option<Datum> {
        use pg_sys::*;
        let (datum, own) = match self {
            Self::Null => return None,
            Self::Bool(value) => (value.into_datum(), BOOLOID),
            Self::Int(value) => (value.into_datum(), INT4OID),
            Self::Long(value) if wanted == TIMESTAMPTZOID => (value.into_datum(), wanted),
            Self::Long(value) => (value.into_datum(), INT8OID),
            Self::Float(value) => (value.into_datum(), FLOAT8OID),
            Self::Id(id) => (pgrx::Uuid::from_bytes(id.0).into_datum(), UUIDOID),
            Self::Interval(value) => (value.into_datum(), INTERVALOID),
            Self::Text(text) => (text.into_datum(), TEXTOID),
            Self::Bytes(bytes) => (bytes.into_datum(), BYTEAOID),
            Self::Jsonb(json) => (Some(json.datum()), JSONBOID),
            Self::Texts(texts) => (texts.into_datum(), TEXTARRAYOID),
            Self::Ids(ids) => (Some(array(ids)), UUIDARRAYOID),
            Self::Tids(tids) => (Some(array(tids)), TIDARRAYOID),
            Self::Longs(numbers) => (Some(array(numbers)), INT8ARRAYOID),
            Self::Reals(numbers) => (Some(array(numbers)), FLOAT4ARRAYOID),
            Self::Floats(numbers) => (Some(array(numbers)), FLOAT8ARRAYOID),
        };
        assert_eq!(own, wanted, "a value of the wrong SQL type");
        datum
    }
}

/// The two arrays in which PostgreSQL takes a row.
pub(super) fn split(datums: impl Iterator<Item = Option<Datum>>) -> (Vec<Datum>, Vec<bool>) {
    datums.map(|datum| (datum.unwrap_or(Datum::null()), datum.is_none())).unzip()
}

pub trait FromSql<'a>: Sized {
    /// The SQL types that can be read as this one.
    const TYPES: &'static [Oid];

    /// # Safety
    /// `datum` is a value of one of `TYPES`, and lives for `'a`.
    unsafe fn from_sql(datum: Datum) -> Self;
}

/// Types that borrow nothing, each with the SQL types that it is read from, and how.
macro_rules! owned {
    ($($type:ty: $($sql:ident)|+ = |$datum:ident| $read:expr;)*) => {$(
        impl FromSql<'_> for $type {
            const TYPES: &'static [Oid] = &[$(pg_sys::$sql),+];

            #[inline]
            unsafe fn from_sql($datum: Datum) -> Self {
                // SAFETY: by the caller.
                unsafe { $read }.expect("a value that is not null")
            }
        }
    )*};
}
owned! {
    bool: BOOLOID = |datum| Self::from_datum(datum, false);
    i16: INT2OID = |datum| Self::from_datum(datum, false);
    i32: INT4OID = |datum| Self::from_datum(datum, false);
    i64: INT8OID | TIMESTAMPTZOID = |datum| Self::from_datum(datum, false);
    u32: OIDOID = |datum| Oid::from_datum(datum, false).map(Oid::to_u32);
    f64: FLOAT8OID = |datum| Self::from_datum(datum, false);
    Id: UUIDOID = |datum| datum.cast_mut_ptr::<Id>().as_ref().copied();
    Interval: INTERVALOID = |datum| Self::from_datum(datum, false);
    String: TEXTOID = |datum| Some(super::varlena::Text::from_sql(datum).to_owned());
    Vec<String>: TEXTARRAYOID = |datum| scratch(|| Self::from_datum(datum, false));
    super::system::Role: REGROLEOID = |datum| Oid::from_datum(datum, false).map(|oid| Self(oid.to_u32()));
}
