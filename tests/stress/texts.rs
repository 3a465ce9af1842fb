//! The small things that are cut, escaped or parsed.

use std::time::Duration;

use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::Key;
use nightdesk_core::text::{cut_middle, excerpt};
use nightdesk_core::units::{Period, Size};
use proptest::prelude::*;
use serde_json::json;

use crate::channels::splitting::seeded;

fn key(parts: &[String]) -> Key {
    parts.iter().fold(Key::new("test"), Key::and)
}

/// Few letters, so that two lists are often nearly the same.
fn parts() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("(a|/|%2F|#|é|\0){0,2}|a{95,98}", 0..3)
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_cut_keeps_both_ends_and_accounts_for_every_byte(text in "[aé😀\n]{0,80}", most in 0..200_usize) {
        let cut = cut_middle(&text, most);
        match cut.split_once("\n[... truncated: ") {
            None => prop_assert!(cut == text && text.len() <= most),
            Some((start, rest)) => {
                let (count, end) = rest.split_once(" bytes cut ...]\n").unwrap();
                let kept = start.len() + end.len();
                prop_assert!(text.starts_with(start) && text.ends_with(end));
                prop_assert!(kept <= most && kept + 6 >= most);
                prop_assert_eq!(kept + count.parse::<usize>().unwrap(), text.len());
            }
        }
    }

    #[test]
    fn an_excerpt_is_one_short_line_without_control_characters(text in "[aé😀 \t\r\n\u{1b}\u{2028}]{0,40}", most in 0..30_usize) {
        let line = excerpt(&text, most);
        prop_assert!(line.trim_end_matches('…').chars().count() <= most);
        prop_assert!(line.chars().all(|c| "aé😀 …".contains(c)));
        let letters = |text: &str| text.matches(['a', 'é', '😀']).collect::<String>();
        prop_assert!(letters(&text).starts_with(&letters(&line)));
        prop_assert_eq!(line.ends_with('…'), letters(&line) != letters(&text));
    }

    #[test]
    fn a_key_is_a_prefix_of_exactly_those_built_on_it(a in parts(), b in parts()) {
        prop_assert_eq!(key(&a).as_str().starts_with(key(&b).as_str()), a.starts_with(&b));
        prop_assert!(key(&a).as_str().bytes().all(|byte| byte.is_ascii_graphic()));
    }

    #[test]
    fn a_period_reads_back_as_it_is_written(days in 0..4000_u64, millis in prop_oneof![Just(0), 0..1000_u64, 0..86_400_000_u64]) {
        let period = Period(Duration::from_hours(24 * days) + Duration::from_millis(millis));
        prop_assert_eq!(period.to_string().parse(), Ok(period));
    }

    #[test]
    fn any_period_or_size_is_usable_or_refused_by_name(text in "[-+P ]?[0-9]{0,22}[.,]?[0-9]? ?(ns|ms|s|m|h|d|w|mo|y|KB|EiB|é)?( ago)?") {
        match text.parse::<Period>() {
            Ok(period) => prop_assert!(jiff::Timestamp::now().checked_add(period.0).is_ok()),
            Err(error) => prop_assert!(error.contains(&text)),
        }
        prop_assert!(text.parse::<Size>().err().is_none_or(|error| error.contains(&text)));
    }

    #[test]
    fn no_secret_survives_masking(secrets in prop::collection::vec("[AB\"/ é]{6,9}", 1..4), glue in "[AB ]{0,3}") {
        let known = Secrets::default();
        secrets.iter().for_each(|secret| known.add(secret));
        let text = secrets.join(&glue) + &json!(secrets).to_string();
        let masked = known.mask(&text);
        prop_assert!(secrets.iter().all(|secret| !masked.contains(secret)), "{masked}");
    }
}
