//! jsonb, read without printing it: a few bytes of it can stand for megabytes of digits.

use super::arena::scratch;
use super::memory::require_room;
use super::value::FromSql;
use super::varlena::Detoasted;
use pgrx::pg_sys::{self, Datum, JsonbIteratorToken as Token, Oid, jbvType};
use serde_json::{Map, Value as Json};
use std::ffi::{CStr, CString};

/// No value takes this many times as much room in jsonb as in text.
const MOST_GROWTH: usize = 10;

/// In bytes, with its share of the array or the map that holds it.
const ROOM_FOR_A_VALUE: usize = 100;

pub struct Jsonb<'a>(Detoasted<'a>);

pub enum TooBig {
    Bytes,
    Depth,
    Values,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// Its length as JSON without spaces or escapes.
    pub bytes: usize,
    pub depth: usize,
    pub values: usize,
}

impl<'a> FromSql<'a> for Jsonb<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::JSONBOID];

    unsafe fn from_sql(datum: Datum) -> Self {
        // SAFETY: jsonb is a varlena.
        Self(unsafe { Detoasted::new(datum, true) })
    }
}

impl Jsonb<'_> {
    pub fn parse(text: &str) -> Self {
        let text = CString::new(text).expect("JSON without a zero byte");
        // SAFETY: jsonb_in takes a C string, and allocates its result.
        Self(unsafe {
            Detoasted::made_by(|| {
                pg_sys::OidInputFunctionCall(
                    pg_sys::F_JSONB_IN.into(),
                    text.as_ptr().cast_mut(),
                    pg_sys::JSONBOID,
                    -1,
                )
                .cast_mut_ptr()
            })
        })
    }

    pub(super) fn datum(&self) -> Datum {
        Datum::from(self.0.pointer)
    }

    pub fn equals(&self, other: &Jsonb) -> bool {
        let arguments = [Some(self.datum()), Some(other.datum())];
        // SAFETY: the function takes two jsonb values.
        scratch(|| unsafe { pgrx::direct_function_call(pg_sys::jsonb_eq, &arguments) }) == Some(true)
    }

    /// The same for equal values, in every version of PostgreSQL.
    pub fn hash(&self) -> i64 {
        let arguments = [Some(self.datum()), Some(Datum::from(0i64))];
        // SAFETY: the function takes a jsonb value and a seed.
        scratch(|| unsafe { pgrx::direct_function_call(pg_sys::jsonb_hash_extended, &arguments) })
            .unwrap_or_default()
    }

    pub fn read(&self, Limits { bytes, depth, values }: Limits) -> Result<Json, TooBig> {
        let jsonb = self.0.pointer.cast::<pg_sys::Jsonb>();
        // SAFETY: the value is whole, and the iterator's values point into it.
        scratch(|| unsafe {
            if pgrx::varsize_4b(self.0.pointer) / MOST_GROWTH > bytes {
                return Err(TooBig::Bytes);
            }
            // A value takes at least four bytes in jsonb.
            let stored = pgrx::varsize_4b(self.0.pointer);
            require_room(stored + (stored / 4).min(values) * ROOM_FOR_A_VALUE);
            let mut reader = Reader {
                iterator: pg_sys::JsonbIteratorInit(&raw mut (*jsonb).root),
                left: bytes + 1,
                values_left: values,
            };
            let value = reader.value(depth)?.unwrap_or_default();
            Ok(if (*jsonb).root.header & pg_sys::JB_FSCALAR == 0 { value } else { value[0].clone() })
        })
    }
}

struct Reader {
    iterator: *mut pg_sys::JsonbIterator,
    left: usize,
    values_left: usize,
}

impl Reader {
    /// The next key or value, or `None` at the end of an object or array.
    fn value(&mut self, depth: usize) -> Result<Option<Json>, TooBig> {
        let mut found = pg_sys::JsonbValue::default();
        // SAFETY: the iterator is live until it has given the end of the outermost value.
        let token = unsafe { pg_sys::JsonbIteratorNext(&mut self.iterator, &mut found, false) };
        let inner = depth.checked_sub(1).ok_or(TooBig::Depth);
        let (value, length) = match token {
            Token::WJB_BEGIN_ARRAY => {
                let (inner, mut elements) = (inner?, Vec::new());
                while let Some(element) = self.value(inner)? {
                    elements.push(element);
                }
                let length = 1 + usize::from(elements.is_empty());
                (Json::Array(elements), length)
            }
            Token::WJB_BEGIN_OBJECT => {
                let (inner, mut members) = (inner?, Map::new());
                while let Some(Json::String(name)) = self.value(inner)? {
                    members.insert(name, self.value(inner)?.unwrap_or_default());
                }
                let length = 1 + usize::from(members.is_empty());
                (Json::Object(members), length)
            }
            Token::WJB_KEY | Token::WJB_VALUE | Token::WJB_ELEM => {
                // SAFETY: the iterator has filled it in.
                unsafe { scalar(&found) }
            }
            _ => return Ok(None),
        };
        // One more byte for the comma, colon or bracket that follows it.
        self.left = self.left.checked_sub(length + 1).ok_or(TooBig::Bytes)?;
        self.values_left = self.values_left.checked_sub(1).ok_or(TooBig::Values)?;
        Ok(Some(value))
    }
}

/// # Safety
/// The value is one that an iterator has given.
unsafe fn scalar(found: &pg_sys::JsonbValue) -> (Json, usize) {
    // SAFETY: the type says which member of the union is set.
    unsafe {
        match found.type_ {
            jbvType::jbvString => {
                let bytes = std::slice::from_raw_parts(
                    found.val.string.val.cast::<u8>(),
                    found.val.string.len as usize,
                );
                (String::from_utf8_lossy(bytes).into(), bytes.len() + 2)
            }
            jbvType::jbvNumeric => {
                let printed = pg_sys::OidOutputFunctionCall(
                    pg_sys::F_NUMERIC_OUT.into(),
                    Datum::from(found.val.numeric),
                );
                let digits = CStr::from_ptr(printed).to_string_lossy();
                (Json::Number(digits.parse().expect("jsonb holds finite numbers")), digits.len())
            }
            jbvType::jbvBool => (Json::Bool(found.val.boolean), 5 - usize::from(found.val.boolean)),
            _ => (Json::Null, 4),
        }
    }
}
