//! SQL arrays to Rust and back.

use super::value::{FromSql, Tid, ToSql, Value};
use agent_memory_search::Id;
use pgrx::pg_sys::{self, Datum, Oid};
use std::slice;

/// A type that arrays hold: its oid, length, whether it is passed by value, and its alignment.
pub trait Element {
    const LAYOUT: (Oid, i32, bool, u8);
}

impl Element for &str {
    const LAYOUT: (Oid, i32, bool, u8) = (pg_sys::TEXTOID, -1, false, b'i');
}

impl Element for Id {
    const LAYOUT: (Oid, i32, bool, u8) = (pg_sys::UUIDOID, 16, false, b'c');
}

impl Element for Tid {
    const LAYOUT: (Oid, i32, bool, u8) = (pg_sys::TIDOID, 6, false, b's');
}

/// An array whose elements have not been looked at yet, so that a huge one can be refused first.
#[derive(Clone, Copy)]
pub struct Array<'a>(&'a pg_sys::ArrayType);

impl<'a> FromSql<'a> for Array<'a> {
    #[inline]
    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: the datum is an array; with a four-byte header it is whole and aligned.
        unsafe {
            let array = datum.cast_mut_ptr::<pg_sys::varlena>();
            Self(&*if pgrx::varatt_is_4b_u(array) { array } else { pg_sys::pg_detoast_datum(array) }.cast())
        }
    }
}

impl<'a> Array<'a> {
    pub fn shape(self) -> &'a [i32] {
        // SAFETY: the lengths of the dimensions follow the header.
        unsafe { slice::from_raw_parts(std::ptr::from_ref(self.0).add(1).cast(), self.0.ndim as usize) }
    }

    pub fn len(self) -> usize {
        if self.0.ndim == 0 { 0 } else { self.shape().iter().map(|len| *len as usize).product() }
    }

    pub fn has_nulls(self) -> bool {
        // SAFETY: a valid array, which the call only reads.
        self.0.dataoffset != 0
            && unsafe { pg_sys::array_contains_nulls(std::ptr::from_ref(self.0).cast_mut()) }
    }

    /// The elements of a `real[]`, `float8[]` or `uuid[]`, in place. Empty if one is NULL.
    pub fn fixed<T: bytemuck::Pod>(self) -> &'a [T] {
        if self.has_nulls() {
            return &[];
        }
        let start =
            if self.0.dataoffset == 0 { 16 + 8 * self.0.ndim as usize } else { self.0.dataoffset as usize };
        let array = std::ptr::from_ref(self.0);
        // SAFETY: the array spans its own size. The cast checks the alignment and the length of the elements.
        let bytes = unsafe { slice::from_raw_parts(array.cast::<u8>(), pgrx::varsize_4b(array.cast())) };
        bytemuck::cast_slice(&bytes[start..])
    }

    pub fn texts(self) -> Vec<Option<&'a str>> {
        let (mut datums, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        let array = std::ptr::from_ref(self.0).cast_mut();
        // SAFETY: the array is a text[], and the call gives `count` elements that point into it.
        unsafe {
            pg_sys::deconstruct_array(
                array,
                pg_sys::TEXTOID,
                -1,
                false,
                b'i' as _,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            (0..count as usize).map(|at| Value::new(*datums.add(at), *nulls.add(at)).get()).collect()
        }
    }
}

/// Converts to a one-dimensional array.
pub struct List<'a, T>(pub &'a [T]);

fn array((oid, length, by_value, align): (Oid, i32, bool, u8), mut datums: Vec<Datum>) -> Option<Datum> {
    // SAFETY: the datums are of the type whose layout is given.
    let array = unsafe {
        pg_sys::construct_array(datums.as_mut_ptr(), datums.len() as i32, oid, length, by_value, align as _)
    };
    Some(Datum::from(array))
}

impl<T: Element + ToSql + Copy> ToSql for List<'_, T> {
    fn to_sql(self) -> Option<Datum> {
        array(T::LAYOUT, self.0.iter().filter_map(|element| element.to_sql()).collect())
    }
}

impl ToSql for &[f32] {
    fn to_sql(self) -> Option<Datum> {
        array(
            (pg_sys::FLOAT4OID, 4, true, b'i'),
            self.iter().map(|value| Datum::from(value.to_bits())).collect(),
        )
    }
}
