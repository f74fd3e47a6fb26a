//! jsonb, read without printing it: a few bytes of it can stand for megabytes of digits.

use super::system::builtin;
use super::value::{FromSql, ToSql, values};
use pgrx::pg_sys::{self, Datum, JsonbIteratorToken as Token, jbvType};
use serde_json::{Map, Value as Json};
use std::ffi::{CStr, CString};
use std::marker::PhantomData;

#[derive(Clone, Copy)]
pub struct Jsonb<'a>(Datum, PhantomData<&'a ()>);

pub enum TooBig {
    Bytes,
    Depth,
}

impl<'a> FromSql<'a> for Jsonb<'a> {
    unsafe fn from_sql(datum: Datum) -> Self {
        Self(datum, PhantomData)
    }
}

impl ToSql for Jsonb<'_> {
    fn to_sql(self) -> Option<Datum> {
        Some(self.0)
    }
}

impl Jsonb<'_> {
    pub fn parse(text: &str) -> Self {
        let text = CString::new(text).expect("JSON without a zero byte");
        // SAFETY: jsonb_in takes a C string.
        Self(
            unsafe {
                pg_sys::OidInputFunctionCall(
                    pg_sys::F_JSONB_IN.into(),
                    text.as_ptr().cast_mut(),
                    pg_sys::JSONBOID,
                    -1,
                )
            },
            PhantomData,
        )
    }

    pub fn equals(self, other: Jsonb) -> bool {
        builtin(pg_sys::F_JSONB_EQ, values![self, other])
    }

    /// The same for equal values, in every version of PostgreSQL.
    pub fn hash(self) -> i64 {
        builtin(pg_sys::F_JSONB_HASH_EXTENDED, values![self, 0i64])
    }

    /// `bytes` limits its length as JSON without spaces or escapes.
    pub fn read(self, bytes: usize, depth: usize) -> Result<Json, TooBig> {
        // SAFETY: the datum is a jsonb, and the iterator's values point into it.
        unsafe {
            // No value takes ten times as much in jsonb as in text.
            if pg_sys::toast_raw_datum_size(self.0) / 10 > bytes {
                return Err(TooBig::Bytes);
            }
            let jsonb: *mut pg_sys::Jsonb = pg_sys::pg_detoast_datum(self.0.cast_mut_ptr()).cast();
            let mut reader =
                Reader { iterator: pg_sys::JsonbIteratorInit(&raw mut (*jsonb).root), left: bytes + 1 };
            let value = reader.value(depth)?.unwrap_or_default();
            Ok(if (*jsonb).root.header & pg_sys::JB_FSCALAR == 0 { value } else { value[0].clone() })
        }
    }
}

struct Reader {
    iterator: *mut pg_sys::JsonbIterator,
    left: usize,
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
            Token::WJB_KEY | Token::WJB_VALUE | Token::WJB_ELEM => scalar(&found),
            _ => return Ok(None),
        };
        // One more byte for the comma, colon or bracket that follows it.
        self.left = self.left.checked_sub(length + 1).ok_or(TooBig::Bytes)?;
        Ok(Some(value))
    }
}

fn scalar(found: &pg_sys::JsonbValue) -> (Json, usize) {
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
