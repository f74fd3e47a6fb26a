//! The aggregate `prompt_block`.

use crate::input::invalid;
use crate::pg::call::{Call, export};
use crate::pg::row::Row;
use crate::pg::time;
use crate::pg::value::Value;
use agent_memory_search::prompt::{Block, Entry};

/// Well below the longest text that PostgreSQL can return.
const MOST_CHARS: usize = 200 << 20;

fn add(call: &Call) -> Value<'static> {
    let max_chars = call.optional::<i32>(2).map_or(MOST_CHARS, |asked| {
        if asked < Block::EMPTY_CHARS as i32 {
            invalid(
                format!("max_chars is {asked}, and an empty block has {}", Block::EMPTY_CHARS),
                "Allow more characters.",
            );
        }
        MOST_CHARS.min(asked as usize)
    });
    call.accumulate(|block: &mut Block| {
        // An outer join that finds nothing gives NULL, or a row of NULLs.
        let Some((row, content)) =
            call.optional::<Row>(1).and_then(|row| Some((row, row.optional(c"content")?)))
        else {
            return;
        };
        let date = row.optional(c"created_at").map(time::date);
        let untrusted = row.optional(c"trusted") != Some(true);
        block.add(
            &Entry { source: row.optional(c"source"), date: date.as_deref(), untrusted, content },
            max_chars,
        );
    })
}

export! {
    am_prompt_block_add => add,
    am_prompt_block_close => |call: &Call| call.accumulated().map_or_else(|| Block::default().close(), Block::close),
}
