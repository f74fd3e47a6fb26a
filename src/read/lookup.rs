//! What the index of a reviewer's search is made of. The search itself is SQL.

use agent_memory_search::lookup;
use pgrx::{Array, pg_extern};

#[pg_extern(sql = false)]
fn search_keys<'a>(tenant: i64, texts: Array<'a, &'a str>, names: Array<'a, &'a str>) -> Vec<i32> {
    lookup::keys(tenant, &texts.iter().flatten().collect::<Vec<_>>(), &names.iter().collect::<Vec<_>>())
}

#[pg_extern(sql = false)]
fn has_words(words: &str, content: &str, key: Option<&str>, source_ref: Option<&str>) -> bool {
    lookup::has_words([content, key.unwrap_or_default(), source_ref.unwrap_or_default()], words)
}
