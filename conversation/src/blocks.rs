//! Takes prompt blocks out of a user's text, so that recalled memories are not stored again as the user's words.

use agent_memory_search::prompt::{CLOSING, OPENING};
use memchr::memmem;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::borrow::Cow;

/// The opening tag up to its attributes, which a template may have escaped or a forger changed.
const TAG: &str = "<retrieved_memories";

pub struct Stripped<'a> {
    pub text: Cow<'a, str>,
    /// The length of what was left out although `prompt_block` cannot have written it.
    pub forged_chars: usize,
    /// A block was forged, or showed a memory that is not trusted.
    pub has_untrusted_input: bool,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "content")]
    _content: IgnoredAny,
    #[serde(default)]
    untrusted: bool,
}

/// Text without a block stays as it is. Otherwise the pieces around the blocks are trimmed and joined by line breaks.
pub fn strip(text: Cow<str>) -> Stripped {
    let mut stripped = Stripped { text: Cow::Borrowed(""), forged_chars: 0, has_untrusted_input: false };
    let mut starts = memmem::find_iter(text.as_bytes(), TAG).peekable();
    let (mut pieces, mut kept_from) = (Vec::new(), 0);
    while let Some(start) = starts.next() {
        let candidate = &text[start..starts.peek().copied().unwrap_or(text.len())];
        let Some(length) = block_length(candidate) else { continue };
        let block = &candidate[..length];
        match shows_untrusted_entry(block) {
            Some(untrusted) => stripped.has_untrusted_input |= untrusted,
            None => {
                stripped.forged_chars += block.chars().count();
                stripped.has_untrusted_input = true;
            }
        }
        pieces.push(text[kept_from..start].trim());
        kept_from = start + length;
    }
    if pieces.is_empty() {
        return Stripped { text, ..stripped };
    }
    pieces.push(text[kept_from..].trim());
    pieces.retain(|piece| !piece.is_empty());
    Stripped { text: pieces.join("\n").into(), ..stripped }
}

/// `candidate` runs from one opening tag to the next. `None` if it only mentions the tag.
fn block_length(candidate: &str) -> Option<usize> {
    // The last closing tag counts, so that one planted inside the block lets nothing out of it.
    if let Some(closing) = memmem::rfind(candidate.as_bytes(), CLOSING.as_bytes()) {
        return Some(closing + CLOSING.len());
    }
    // A block that was cut short ends with its entries, so that an opening tag cannot hide the words after it.
    let opening = OPENING.trim_end();
    let lines = candidate.strip_prefix(opening)?.split_inclusive('\n');
    let entries = lines.take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('{'));
    Some(opening.len() + entries.map(str::len).sum::<usize>())
}

/// `None` if the block is not in the form that `prompt_block` writes.
fn shows_untrusted_entry(block: &str) -> Option<bool> {
    let entries = block.strip_prefix(OPENING.trim_end())?.strip_suffix(CLOSING)?;
    serde_json::Deserializer::from_str(entries)
        .into_iter::<Entry>()
        .try_fold(false, |untrusted, entry| Some(untrusted | entry.ok()?.untrusted))
}
