//! The index never rules out metadata that a filter passes. The input is `[filter, metadata]`.
#![no_main]

use agent_memory_search::filter::{Filter, metadata_terms};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Filters and metadata come from jsonb, which never writes an exponent.
    if input.windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1].eq_ignore_ascii_case(&b'e')) {
        return;
    }
    let Ok((pattern, metadata)) = serde_json::from_slice::<(Value, Value)>(input) else { return };
    let Ok(filter) = Filter::parse(&pattern) else { return };
    let conditions = filter.conditions();
    // A filter without operators passes itself, which random metadata seldom would.
    for metadata in [&metadata, &pattern] {
        let terms = metadata_terms(metadata);
        if filter.matches(metadata, || ()) {
            for condition in &conditions {
                assert!(condition.iter().any(|range| terms.iter().any(|term| range.contains(term))));
            }
        }
    }
});
