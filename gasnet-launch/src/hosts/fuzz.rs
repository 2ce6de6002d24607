//! Random host lists, well formed and not.

use proptest::prelude::*;

use super::*;

/// Mostly the notation's own signs, so that much of it parses.
const SOUP: &str =
    "(n|gpu-|[0-9]{1,2}|\\[0?[0-3]-[0-4]\\]|\\[[0-9]-[0-9]{12,22}\\]|[\\[\\],, \n\r#:=@;$-]|%020|\\PC){0,10}";

fn is_safe(name: &str) -> bool {
    !name.starts_with('-')
        && !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:@%".contains(&byte))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_gives_safe_names_or_a_short_refusal(text in SOUP) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        for names in [from_list(&text), from_lsf_pairs(&text), from_lsf_slots(&text), from_file(file.path().to_str().unwrap())] {
            match names {
                Ok(names) => prop_assert!(names.len() <= MAX_HOSTS && names.iter().all(|name| is_safe(name))),
                Err(refusal) => prop_assert!(refusal.len() < 1000 && !refusal.contains('\n')),
            }
        }
    }

    #[test]
    fn ranges_expand_as_they_are_spelled(ranges in prop::collection::vec(("[a-z]{1,3}", 0..1200usize, 0..9usize, 1..6usize), 1..5)) {
        let (mut patterns, mut names) = (Vec::new(), Vec::new());
        for (prefix, first, more, width) in ranges {
            patterns.push(format!("{prefix}[{first:0width$}-{:0width$}]", first + more));
            names.extend((first..=first + more).map(|number| format!("{prefix}{number:0width$}")));
        }
        prop_assert_eq!(from_list(&patterns.join(",")), Ok(names));
    }
}
