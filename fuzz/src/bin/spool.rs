//! Whatever lies in a spool file, a whole record after it is still read.
#![no_main]

use agent_memory_search::Id;
use agent_memory_search::record::{Record, Search, decode};

libfuzzer_sys::fuzz_target!(|junk: &[u8]| {
    let text = String::from_utf8_lossy(junk);
    let record = Record {
        id: Id::new(1, 2),
        shown: vec![Id::new(3, 4); junk.len() % 4].into(),
        search: Search {
            tenant: 1,
            actor: text.clone(),
            access: "agent".into(),
            subject: Some(text.clone()),
            session: None,
            mode: "list".into(),
            k: 10,
            filter: Some(text.to_string()),
            sources: None,
            since: None,
            until: None,
        },
    };
    let whole = record.encode();
    // With the right marker and checksum, the junk gets as far as the parser of the body.
    let length = (junk.len() as u32).to_le_bytes();
    let framed = [&whole[..4], &length, &crc32fast::hash(junk).to_le_bytes(), junk].concat();
    let torn = &whole[..junk.len() % whole.len()];

    let file = [junk, &framed, torn, &whole].concat();
    assert_eq!(decode(&file).last(), Some(record));
});
