//! Any text can be tokenised, flagged, read for dates and put in a prompt block, and finds itself.
#![no_main]

use agent_memory_search::flags::flags;
use agent_memory_search::period;
use agent_memory_search::prompt::{Block, Entry};
use agent_memory_search::rank::{Profile, Role};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut analyzer = agent_memory_fuzz::analyzer();
    let tokens = analyzer.tokens(text);
    assert_eq!(tokens, analyzer.tokens(text), "the cache of stems changes nothing");
    let query = analyzer.query(text);
    assert_eq!(query.is_empty(), tokens.is_empty());
    assert!(
        query.is_empty() || query.iter().any(|asked| tokens.iter().any(|token| token.term == asked.term))
    );

    flags(text, &["deploy"]);
    period::named_in(text, 20_000);
    Profile::new(text, None, 0, Role::Note);

    let block = |text| {
        let mut block = Block::default();
        block.add(
            &Entry { source: Some(text), date: None, untrusted: false, outdated: false, content: text },
            usize::MAX,
        );
        block.close()
    };
    let (plain, hostile) = (block("plain"), block(text));
    let closing = plain.lines().last().expect("a block has a closing line");
    assert_eq!(hostile.matches(closing).count(), 1);
});
