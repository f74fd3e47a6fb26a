//! Everything in `agent_memory` that needs no server: tokens, filters, vector codes, ranking, and the formats
//! of index segments and of the recall record.

#[cfg(target_endian = "big")]
compile_error!("the stored formats are little-endian");

mod bits;
pub mod filter;
pub mod flags;
mod id;
pub mod lookup;
pub mod period;
pub mod phrase;
pub mod prompt;
pub mod rank;
pub mod record;
pub mod segment;
pub mod term;
pub mod text;
pub mod vector;

pub use bits::Bits;
pub use id::Id;
