//! Sets of ranks.

use crate::Value;

/// A set of ranks such as `0,2-4`. Empty text and `*` mean all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks(Vec<(u32, u32)>);

impl Ranks {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&rank))
    }
}

impl Value for Ranks {
    fn allowed() -> String {
        "ranks such as 0,2-4, or * for all".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        if text.is_empty() || items.clone().any(|item| item == "*") {
            return Some(Self(vec![(0, u32::MAX)]));
        }
        let span = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some((first.trim().parse().ok()?, last.trim().parse().ok()?)).filter(|(first, last)| first <= last)
        };
        items.map(span).collect::<Option<_>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rank_sets_hold_their_spans() {
        let ranks = Ranks::parse("0, 2-4,").unwrap();
        assert_eq!((0..6).filter(|&rank| ranks.contains(rank)).collect::<Vec<_>>(), [0, 2, 3, 4]);
        assert!(Ranks::parse("*").unwrap().contains(77));
        assert_eq!(Ranks::parse("4-2"), None);
    }
}
