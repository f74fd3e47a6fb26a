//! E-mail and IP addresses, domains, URLs and paths, also when written as "bob at evil dot com" or "evil[.]com".

use super::tokens::{Class, Token};
use super::{Kind, Value, is_one_of};

/// After "dot" or a full stop and a space, only these make a domain. Endings that begin sentences are left out.
const ENDINGS: &str =
    "com net org edu gov mil int info biz io ai app dev xyz top site online shop cloud tech link
    example test invalid local onion co uk de fr ru cn jp br nl eu ch ca au es pl se cc tv ly tk ws gg sh";
/// Endings that are also common words make a domain only after "dot".
const WORD_ENDINGS: &str = "me us in it to is be at no so store email page live work world club space zip";
const SYMBOL_WORDS: [(&str, &str); 6] =
    [("dot", "."), ("at", "@"), ("slash", "/"), ("backslash", "\\"), ("underscore", "_"), ("dash", "-")];
/// The symbols that a locator may have inside it.
const INNER_SYMBOLS: &str = "./\\@:-_~+%=?&#$";
const WEB_PREFIXES: [&str; 3] = ["https://", "http://", "www."];

pub fn find(tokens: &[Token]) -> Vec<Value> {
    let is_inner = |token: &Token| token.is_alphanumeric() || INNER_SYMBOLS.contains(&token.text);
    undisguised(tokens)
        .chunk_by(|left, right| is_inner(left) && is_inner(right) && !right.after_space)
        .filter_map(|chunk| {
            let chunk = &chunk[..=chunk.iter().rposition(Token::is_alphanumeric)?];
            let start =
                chunk.iter().position(|token| token.is_alphanumeric() || "./\\@~$".contains(&token.text))?;
            let chunk = &chunk[start..];
            is_locator(chunk).then(|| {
                let text: String = chunk.iter().map(|token| token.text.as_str()).collect();
                let bare = WEB_PREFIXES
                    .iter()
                    .fold(&text[..], |text, prefix| text.strip_prefix(prefix).unwrap_or(text));
                let span = chunk[0].span.start..chunk[chunk.len() - 1].span.end;
                Value { span, kind: Kind::Locator, canonical: bare.replace('\\', "/") }
            })
        })
        .collect()
}

/// The locators of a parent, as `/one/\n/another/\n`.
pub struct Known(String);

impl Known {
    pub fn new(tokens: &[Token]) -> Self {
        Self(find(tokens).iter().map(|locator| format!("/{}/\n", locator.canonical)).collect())
    }

    /// A URL vouches for its domain, and a path for its folders and file name. A domain vouches for no other.
    pub fn has(&self, locator: &str) -> bool {
        self.0.contains(&format!("/{locator}/"))
    }
}

fn is_locator(chunk: &[Token]) -> bool {
    let count = |symbol| chunk.iter().filter(|token| token.text == symbol).count();
    if chunk.iter().all(|token| token.class != Class::Letters) {
        // Other runs of digits are dates, amounts or codes.
        return count(".") >= 3;
    }
    // A single letter after a dot is an initial, and a second dot before it makes an ellipsis.
    let has_ending = chunk.windows(2).enumerate().any(|(at, pair)| {
        let in_ellipsis = at > 0 && chunk[at - 1].text == ".";
        pair[0].text == "."
            && pair[1].class == Class::Letters
            && pair[1].text.chars().count() > 1
            && !in_ellipsis
    });
    // One slash between words means "or".
    let is_path = count("/") > 1
        || count("\\") > 0
        || (count("/") == 1 && !chunk[0].is_alphanumeric() && chunk[0].text != "$");
    has_ending || is_path || count("@") > 0
}

/// The tokens with disguised symbols written plainly, and the spaces around those closed.
fn undisguised(tokens: &[Token]) -> Vec<Token> {
    let mut plain: Vec<Token> = Vec::with_capacity(tokens.len());
    let (mut at, mut joins_previous) = (0, false);
    while let Some(token) = tokens.get(at) {
        let mut token = token.clone();
        token.after_space &= !joins_previous;
        let disguise = disguised_symbol(&tokens[at..], plain.last());
        joins_previous = disguise.is_some();
        if let Some((symbol, _)) = disguise {
            token = Token { class: Class::Symbol, text: symbol.to_owned(), after_space: false, ..token };
        }
        at += disguise.map_or(1, |(_, taken)| taken);
        plain.push(token);
    }
    plain
}

/// The symbol that `tokens` begin with in disguise, and how many tokens the disguise takes.
fn disguised_symbol(tokens: &[Token], previous: Option<&Token>) -> Option<(&'static str, usize)> {
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text.as_str());
    let symbol = |text: &str| {
        SYMBOL_WORDS.iter().find(|(word, symbol)| text == *word || text == *symbol).map(|(_, symbol)| *symbol)
    };
    if matches!((text(0), text(2)), ("[", "]") | ("(", ")") | ("{", "}") | ("<", ">")) {
        return Some((symbol(text(1))?, 3));
    }
    let next = tokens.get(1)?;
    let stands_alone = tokens[0].after_space && next.after_space;
    let is_ending = |at| is_one_of(text(at), ENDINGS);
    // How far ahead the rest of an address is looked for.
    const LOOKAHEAD: usize = 6;
    let dot_follows =
        || (2..LOOKAHEAD).any(|at| text(at) == "dot" || (text(at + 1) == "." && text(at) == "["));
    let between_numbers =
        next.class == Class::Digits && previous.is_some_and(|token| token.class == Class::Digits);
    let joins = match text(0) {
        "dot" => is_ending(1) || is_one_of(text(1), WORD_ENDINGS) || between_numbers || dot_follows(),
        "." => stands_alone || (next.after_space && is_ending(1) && !is_capitalised_sentence(tokens)),
        "。" => return is_ending(1).then_some((".", 1)),
        "at" => dot_follows() && (text(2) == "dot" || !tokens.get(2)?.after_space),
        "@" => next.after_space && (text(2) == "." || dot_follows()),
        "/" | "\\" => stands_alone,
        "slash" | "backslash" | "underscore" => true,
        _ => false,
    };
    joins.then(|| Some((symbol(text(0))?, 1)))?
}

/// "He codes. AI helps him" has no domain in it.
fn is_capitalised_sentence(tokens: &[Token]) -> bool {
    tokens[1].starts_with_capital && tokens.get(2).is_some_and(Token::is_alphanumeric)
}
