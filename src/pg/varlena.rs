//! Text, bytes and arrays, read where they lie unless they are toasted.

use super::arena::Arena;
use super::value::{FromSql, Tid};
use agent_memory_search::Id;
use pgrx::pg_sys::{self, ArrayType, Datum, Oid, varlena};
use std::marker::PhantomData;
use std::ops::Deref;
use std::slice;

/// A value of variable length, neither compressed nor out of line.
pub(super) struct Detoasted<'a> {
    pub pointer: *mut varlena,
    _copy: Option<Arena>,
    source: PhantomData<&'a ()>,
}

impl Detoasted<'_> {
    /// With `aligned` it also has the four-byte header that arrays and jsonb need.
    ///
    /// # Safety
    /// The datum is a varlena that outlives the result.
    #[inline]
    pub unsafe fn new(datum: Datum, aligned: bool) -> Self {
        let stored = datum.cast_mut_ptr::<varlena>();
        // SAFETY: by the caller.
        unsafe {
            let is_short = pgrx::varatt_is_1b(stored) && !pgrx::varatt_is_1b_e(stored);
            if pgrx::varatt_is_4b_u(stored) || (is_short && !aligned) {
                return Self { pointer: stored, _copy: None, source: PhantomData };
            }
            Self::made_by(|| pg_sys::pg_detoast_datum(stored))
        }
    }

    /// # Safety
    /// `make` allocates a plain varlena in the current context.
    pub unsafe fn made_by(make: impl FnOnce() -> *mut varlena) -> Self {
        let arena = Arena::new();
        Self { pointer: arena.hold(make), _copy: Some(arena), source: PhantomData }
    }
}

pub struct Bytes<'a>(Detoasted<'a>);

impl<'a> FromSql<'a> for Bytes<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::BYTEAOID, pg_sys::TEXTOID];

    #[inline]
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: both types are varlenas.
        Self(unsafe { Detoasted::new(datum, false) })
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the value is whole, and lives as long as we do.
        unsafe { pgrx::varlena_to_byte_slice(self.0.pointer) }
    }
}

pub struct Text<'a>(Bytes<'a>);

impl<'a> FromSql<'a> for Text<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::TEXTOID];

    #[inline]
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: by the caller.
        let bytes = unsafe { Bytes::from_sql(datum) };
        str::from_utf8(&bytes).expect("text in a UTF8 database");
        Self(bytes)
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        // SAFETY: `from_sql` checked the bytes.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }
}

/// A type whose arrays have the layout of a Rust slice.
pub trait Element: bytemuck::Pod {
    const TYPE: Oid;
    const ARRAY: Oid;
}

macro_rules! elements {
    ($($type:ty: $element:ident, $array:ident;)*) => {$(
        impl Element for $type {
            const TYPE: Oid = pg_sys::$element;
            const ARRAY: Oid = pg_sys::$array;
        }
    )*};
}
elements! {
    f32: FLOAT4OID, FLOAT4ARRAYOID;
    f64: FLOAT8OID, FLOAT8ARRAYOID;
    i64: INT8OID, INT8ARRAYOID;
    Id: UUIDOID, UUIDARRAYOID;
    Tid: TIDOID, TIDARRAYOID;
}

/// An array of fixed-size elements. pgrx's arrays look the element type up in the catalog and are built an element at
/// a time, which costs more than comparing the vector.
pub struct Slice<'a, T>(Detoasted<'a>, PhantomData<T>);

impl<'a, T: Element> FromSql<'a> for Slice<'a, T> {
    const TYPES: &'static [Oid] = &[T::ARRAY];

    #[inline]
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: an array is a varlena.
        let slice = Self(unsafe { Detoasted::new(datum, true) }, PhantomData);
        assert_eq!(slice.header().elemtype, T::TYPE);
        slice
    }
}

impl<T> Slice<'_, T> {
    fn header(&self) -> &ArrayType {
        // SAFETY: the value is a whole, aligned array.
        unsafe { &*self.0.pointer.cast() }
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[i32] {
        // SAFETY: the lengths follow the header.
        unsafe {
            slice::from_raw_parts(
                self.0.pointer.cast::<ArrayType>().add(1).cast(),
                self.header().ndim as usize,
            )
        }
    }

    /// With those that are NULL.
    pub fn cardinality(&self) -> usize {
        self.shape().iter().map(|length| *length as usize).reduce(|a, b| a * b).unwrap_or(0)
    }
}

/// The elements that are not NULL.
impl<T: Element> Deref for Slice<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let ArrayType { dataoffset, ndim, .. } = *self.header();
        let start = if dataoffset == 0 { header_bytes(ndim as usize) } else { dataoffset as usize };
        // SAFETY: the array spans its own size. The cast checks the alignment.
        let bytes =
            unsafe { slice::from_raw_parts(self.0.pointer.cast::<u8>(), pgrx::varsize_4b(self.0.pointer)) };
        let data = &bytes[start..];
        bytemuck::cast_slice(&data[..data.len() - data.len() % size_of::<T>()])
    }
}

/// Each dimension has a length and a lower bound.
const fn header_bytes(dimensions: usize) -> usize {
    size_of::<ArrayType>() + 2 * size_of::<i32>() * dimensions
}

/// A one-dimensional array, in the current memory context.
pub(super) fn array<T: Element>(elements: &[T]) -> Datum {
    let (data, dimensions) = (bytemuck::cast_slice::<T, u8>(elements), usize::from(!elements.is_empty()));
    let start = header_bytes(dimensions);
    // SAFETY: palloc raises for a size that a varlena cannot have, and every write lies within that size.
    unsafe {
        let array = pg_sys::palloc(start + data.len()).cast::<ArrayType>();
        array.write(ArrayType { vl_len_: 0, ndim: dimensions as i32, dataoffset: 0, elemtype: T::TYPE });
        pgrx::set_varsize_4b(array.cast(), (start + data.len()) as i32);
        array.add(1).cast::<[i32; 2]>().copy_from(&[elements.len() as i32, 1], dimensions);
        array.cast::<u8>().add(start).copy_from_nonoverlapping(data.as_ptr(), data.len());
        Datum::from(array)
    }
}
