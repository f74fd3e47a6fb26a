//! What the targets share.

use agent_memory_search::text::{Analyzer, Stemmer};

/// Stands in for Snowball, which lives in the server.
pub struct FirstLetters;

impl Stemmer for FirstLetters {
    fn stem(&mut self, word: &str) -> Option<String> {
        (word != "the").then(|| word.chars().take(5).collect())
    }
}

pub fn analyzer() -> Analyzer<FirstLetters> {
    Analyzer::new(FirstLetters)
}
