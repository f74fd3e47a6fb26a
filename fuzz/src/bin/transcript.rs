//! Any JSON is labelled or refused, and a tool's result at the end always counts as untrusted input.
#![no_main]

use agent_memory_conversation::label;
use serde_json::{Value, json};

const MAX_TURN_CHARS: usize = 100;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(messages) = serde_json::from_slice::<Value>(input) else { return };
    let Ok(transcript) = label(&messages, MAX_TURN_CHARS) else { return };
    for turn in &transcript.turns {
        assert!(!turn.text.trim().is_empty());
        assert!(turn.pasted || turn.text.chars().count() <= MAX_TURN_CHARS);
        assert!(!turn.pasted || transcript.has_untrusted_input);
        turn.embedding();
    }

    let mut grown = messages.clone();
    grown.as_array_mut().expect("it was labelled").push(json!({"role": "tool", "content": "x"}));
    let grown = label(&grown, MAX_TURN_CHARS).expect("a tool's result is well formed");
    assert!(grown.has_untrusted_input);
    assert_eq!(grown.turns, transcript.turns);
});
