//! Any text can be checked as a fact, and a parent never makes a supported fact unsupported.
#![no_main]

use agent_memory_conversation::unsupported_value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (fact, parent) = text.split_once('\n').unwrap_or((text, text));
    if let Some(value) = unsupported_value(fact, &[parent]) {
        assert!(!value.is_empty());
        assert!(unsupported_value(fact, &[]).is_some());
    }
});
