//! PostgreSQL's own Snowball dictionaries.

use super::arena::scratch;
use agent_memory_search::text::Stemmer;
use pgrx::pg_sys::{self, Datum, Oid};
use std::ffi::{CStr, CString};

/// The languages that write compounds as one word.
const COMPOUNDING: [&str; 8] =
    ["danish", "dutch", "estonian", "finnish", "german", "hungarian", "norwegian", "swedish"];

pub struct Snowball {
    /// For words in Cyrillic, and for all others.
    dictionaries: [Oid; 2],
    closes_compounds: bool,
}

impl Snowball {
    /// Without a language: Russian or English, by script.
    pub fn new(language: Option<&str>) -> Self {
        Self {
            dictionaries: language.map_or(["russian", "english"], |named| [named; 2]).map(dictionary),
            closes_compounds: language.is_some_and(|named| COMPOUNDING.contains(&named)),
        }
    }
}

fn dictionary(language: &str) -> Oid {
    let suffix = if language == "simple" { "" } else { "_stem" };
    let name = CString::new(format!("pg_catalog.{language}{suffix}")).expect("a name without a zero byte");
    // SAFETY: regdictionaryin takes a C string, and raises for an unknown dictionary.
    let oid = unsafe {
        pg_sys::OidInputFunctionCall(
            pg_sys::F_REGDICTIONARYIN.into(),
            name.as_ptr().cast_mut(),
            Oid::INVALID,
            -1,
        )
    };
    Oid::from(oid.value() as u32)
}

impl Stemmer for Snowball {
    fn closes_compounds(&self) -> bool {
        self.closes_compounds
    }

    fn stem(&mut self, word: &str) -> Option<String> {
        let dictionary =
            self.dictionaries[usize::from(!word.starts_with(|c| ('\u{400}'..='\u{52f}').contains(&c)))];
        let text = CString::new(word).expect("letters and digits");
        // SAFETY: this is how ts_lexize calls a dictionary. It gives NULL, or lexemes up to one that is NULL.
        scratch(|| unsafe {
            let entry = pg_sys::lookup_ts_dictionary_cache(dictionary);
            let (state, length) = (Datum::from((*entry).dictData), Datum::from(word.len()));
            let lexize = &raw mut (*entry).lexize;
            let found = pg_sys::FunctionCall4Coll(
                lexize,
                Oid::INVALID,
                state,
                Datum::from(text.as_ptr()),
                length,
                Datum::null(),
            );
            let stem = found.cast_mut_ptr::<pg_sys::TSLexeme>().as_ref()?.lexeme;
            (!stem.is_null()).then(|| CStr::from_ptr(stem).to_string_lossy().into_owned())
        })
    }
}
