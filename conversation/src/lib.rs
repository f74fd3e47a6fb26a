//! The rules about conversations that need no server: which text in a transcript is the user's own, and whether
//! a fact extracted from that text has a value that the user never gave.

mod blocks;
mod shapes;
mod transcript;
mod values;

pub use transcript::{Malformed, Transcript, Turn, label};
pub use values::{prepare, unsupported_value};
