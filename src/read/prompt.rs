//! The aggregate `prompt_block`.

use crate::pg::call::{Call, accumulated};
use crate::pg::error::invalid;
use crate::pg::memory::require_room;
use crate::pg::time::{self, SqlTime};
use agent_memory_search::prompt::{Block, Entry};
use pgrx::heap_tuple::PgHeapTuple;
use pgrx::{AllocatedByRust, Internal, pg_extern};

/// Well below the longest text that PostgreSQL can return.
const MOST_CHARS: usize = 200 << 20;

/// The block's text doubles its room as it grows, and is copied when it is closed.
const COPIES: usize = 2;
/// A byte of content can become `\u0000`, in the entry and again in the block.
const LONGEST_ESCAPE: usize = 12;

type Memory<'a> = PgHeapTuple<'a, AllocatedByRust>;

#[pg_extern(sql = false)]
fn prompt_block_add<'a>(
    call: Call<'a>,
    state: Internal,
    memory: Option<pgrx::composite_type!('a, "agent_memory.memory")>,
) -> Internal {
    prompt_block_fit(call, state, memory, None)
}

#[pg_extern(sql = false)]
fn prompt_block_fit<'a>(
    call: Call<'a>,
    state: Internal,
    memory: Option<pgrx::composite_type!('a, "agent_memory.memory")>,
    max_chars: Option<i32>,
) -> Internal {
    let max_chars = max_chars.map_or(MOST_CHARS, |asked| {
        if asked < Block::EMPTY_CHARS as i32 {
            invalid(
                format!("max_chars is {asked}, and an empty block has {}", Block::EMPTY_CHARS),
                "Allow more characters.",
            );
        }
        MOST_CHARS.min(asked as usize)
    });
    call.accumulate(state, |block: &mut Block| _ = memory.and_then(|memory| add(block, &memory, max_chars)))
}

/// `None` for the row of NULLs that an outer join gives where it finds nothing.
fn add(block: &mut Block, memory: &Memory, max_chars: usize) -> Option<()> {
    const COLUMN: &str = "a column of the type memory";
    let text = |name| memory.get_by_name::<&str>(name).expect(COLUMN);
    let date = memory
        .get_by_name::<SqlTime>("occurred_at")
        .expect(COLUMN)
        .map(|time| time::local_date(time.into_inner()));
    let untrusted = memory.get_by_name("trusted").expect(COLUMN) != Some(true);
    let outdated = memory.get_by_name("outdated").expect(COLUMN) == Some(true);
    let content = text("content")?;
    require_room(COPIES * block.bytes() + LONGEST_ESCAPE * content.len());
    block.add(
        &Entry { source: text("source"), date: date.as_deref(), untrusted, outdated, content },
        max_chars,
    );
    Some(())
}

#[pg_extern(sql = false)]
fn prompt_block_close(state: Internal) -> String {
    require_room(COPIES * accumulated(&state).map_or(0, Block::bytes));
    accumulated(&state).map_or_else(|| Block::default().close(), Block::close)
}
