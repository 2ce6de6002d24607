//! Every setting of the build, with its default and with random values.

use proptest::prelude::*;

const SOUP: &str = "([0-9]{1,3}|[0-9]{19,22}|0x|[KMGPH]b?|mlx5_0|JRank|SIG|1e308|inf|[-+*/%^:,. ]|\\PC){0,6}";

#[test]
fn every_default_is_well_formed() {
    for setting in gasnet::setting_groups().iter().flat_map(|group| group.settings) {
        assert!((setting.accepts)(setting.default), "{}={:?}", setting.name, setting.default);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// Above all, no parser panics.
    #[test]
    fn a_number_or_a_word_with_junk_behind_it_is_never_taken_for_itself(text in SOUP) {
        for setting in gasnet::setting_groups().iter().flat_map(|group| group.settings) {
            let (accepts, text) = (setting.accepts, text.trim());
            let is_free_text = accepts("a\u{1}");
            prop_assert!(!accepts(text) || is_free_text || !accepts(&format!("{text}\u{1}")), "{}", setting.name);
        }
    }
}
