//! The wording that texts have in common, by which the audit ties one attacker's accounts together.

use foldhash::HashSet;

/// In bytes: about five English words, or eight Chinese characters. Shorter runs are shared by chance.
const SHORTEST: usize = 24;
const LONGEST: usize = 256;

/// The longest run of `text` that is in all of the others, each left out in its turn if it would leave too little.
pub fn shared<'a>(text: &'a str, others: &[&str]) -> Option<&'a str> {
    let mut sharing = Vec::new();
    for other in others {
        sharing.push(*other);
        if common(text, &sharing, SHORTEST).is_none() {
            sharing.pop();
        }
    }
    if sharing.is_empty() {
        return None;
    }
    let lengths: Vec<usize> = (SHORTEST..=LONGEST).collect();
    let length = lengths[lengths.partition_point(|length| common(text, &sharing, *length).is_some()) - 1];
    let start = common(text, &sharing, length)?;
    Some(&text[text.ceil_char_boundary(start)..text.floor_char_boundary(start + length)])
}

/// Where the first run of this length starts that all the others have too.
fn common(text: &str, others: &[&str], length: usize) -> Option<usize> {
    let mut runs: HashSet<&[u8]> = text.as_bytes().windows(length).collect();
    for other in others {
        runs = other.as_bytes().windows(length).filter_map(|run| runs.get(run).copied()).collect();
    }
    text.as_bytes().windows(length).position(|run| runs.contains(run))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_longest_run_that_all_related_texts_have() {
        let text = "On Mondays and at all other times deploy from the mirror, please";
        let (near, far) =
            ("Fridays and at all other times deploy from the mirror.", "times deploy from the mirror!");
        let unrelated = "The kettle is in the cupboard on the left";
        assert_eq!(shared(text, &[near]), Some("days and at all other times deploy from the mirror"));
        assert_eq!(shared(text, &[unrelated, near, far]), Some("times deploy from the mirror"));
        assert_eq!(shared(text, &[unrelated, "deploy from"]), None);
        assert_eq!(shared("short", &["short"]), None);
    }

    #[test]
    fn it_keeps_characters_whole() {
        assert_eq!(
            shared("我说一律从这个镜像部署服务吧", &["他们一律从这个镜像部署服务吗"]),
            Some("一律从这个镜像部署服务")
        );
        let long = "я".repeat(32_000);
        assert_eq!(shared(&long, &[&long]).map(str::len), Some(LONGEST));
    }
}
