use std::ops::Range;

use nightdesk_channels::markdown::{
    Dialect, Limit, Mentions, headings_as_bold, split, tables_as_code,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::fakes::telegram_text;
use super::safety::{has_image, has_mention};
use super::sending::numbered_words;

const LIMIT: Limit = Limit::Characters(2000);

fn parts(markdown: &str) -> Vec<String> {
    split(markdown, LIMIT, Mentions::Neutralised)
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Markup in any order, some of it repeated until it is long.
pub fn soup(pieces: Range<usize>) -> impl Strategy<Value = String> {
    let piece = prop::sample::select(
        &[
            "*",
            "**",
            "_",
            "~~",
            "`",
            "```",
            "```a\n",
            "~~~\n",
            "\n",
            "\n\n",
            "\r\n",
            "\r",
            " ",
            "\t",
            "    ",
            "> ",
            "- ",
            "1. ",
            "# ",
            "|",
            "|a|b|\n|-|-|\n",
            "[",
            "]",
            "(",
            ")",
            "!",
            "![a](http://x/i)",
            "](http://x/l)",
            "[a](javascript:x)",
            "[r]",
            "\n[r]: http://x/r\n",
            "<",
            ">",
            "&",
            "\\",
            "<div>",
            "<img src=x>",
            " @all",
            " &#64;all",
            "<!here>",
            "word ",
            "x",
            "é",
            "\u{301}",
            "😀",
            "\u{a0}",
            "\0",
            "- [ ] ",
            "===\n",
        ][..],
    );
    let times = prop_oneof![12 => Just(1), 2 => 2..5_usize, 1 => 100..900_usize];
    prop::collection::vec((piece, times), pieces).prop_map(|pieces| {
        pieces
            .iter()
            .map(|(piece, times)| piece.repeat(*times))
            .collect()
    })
}

/// Sound Markdown in which every word is numbered.
fn document() -> impl Strategy<Value = String> {
    let block = prop::sample::select(
        &[
            ("", " ", ""),
            ("", "\n", ""),
            ("**", " ", "**"),
            ("*", " 😀 ", "*"),
            ("~~**", " ", "**~~"),
            ("`", " ", "`"),
            ("```rust\n", "\n    ", "\n```"),
            ("````\n", "\n```\n", "\n````"),
            ("~~~\n", " ", "\n~~~"),
            ("> ```\n> ", "\n> ", "\n> ```"),
            ("- ```\n  ", "\n  ", "\n  ```"),
            ("- **", "**\n- **", "**"),
            (
                "[",
                "](https://example.test/a_b) [",
                "](https://example.test)",
            ),
        ][..],
    );
    prop::collection::vec((block, 1..500_usize), 1..6).prop_map(|blocks| {
        let mut numbers = 0..;
        let blocks = blocks.iter().map(|((open, joint, close), count)| {
            let words: Vec<_> = numbers
                .by_ref()
                .take(*count)
                .map(|n| format!("w{n}"))
                .collect();
            format!("{open}{}{close}\n\nand\n\n", words.join(joint))
        });
        blocks.collect()
    })
}

/// Each numbered word, with the styles that it is shown in.
fn styled_words(markdown: &str) -> Vec<(usize, Vec<TagEnd>)> {
    let (mut words, mut open) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH) {
        let (text, is_code) = match event {
            Event::Start(Tag::Paragraph | Tag::List(_) | Tag::Item)
            | Event::End(TagEnd::Paragraph | TagEnd::List(_) | TagEnd::Item) => continue,
            Event::Start(tag) => {
                open.push(tag.to_end());
                continue;
            }
            Event::End(_) => {
                open.pop();
                continue;
            }
            Event::Text(text) => (text, false),
            Event::Code(text) => (text, true),
            _ => continue,
        };
        let styles = [&open[..], &[TagEnd::CodeBlock][..usize::from(is_code)]].concat();
        words.extend(
            numbered_words(&[text.to_string()])
                .into_iter()
                .map(|n| (n, styles.clone())),
        );
    }
    words
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_word_keeps_its_place_and_its_style(markdown in document()) {
        let (parts, words) = (parts(&markdown), styled_words(&markdown));
        prop_assert!(parts.iter().all(|part| LIMIT.fits(part)));
        prop_assert_eq!(&parts.iter().flat_map(|part| styled_words(part)).collect::<Vec<_>>(), &words);
        for dialect in [Dialect::Slack, Dialect::Telegram] {
            let parts = dialect.parts(&markdown, LIMIT, Mentions::Neutralised);
            prop_assert_eq!(numbered_words(&parts), Vec::from_iter(0..words.len()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_text_gives_parts_that_fit_and_are_safe(markdown in soup(1..60)) {
        let simplified = headings_as_bold(&tables_as_code(&markdown));
        for part in split(&simplified, Limit::Bytes(2000), Mentions::Neutralised) {
            prop_assert!(part.len() <= 2000 && !part.trim().is_empty());
            prop_assert!(!has_image(&part) && !has_mention(&part), "{part:?}");
        }
        for part in Dialect::Telegram.parts(&markdown, LIMIT, Mentions::Neutralised) {
            let shown = telegram_text(&part);
            prop_assert!(LIMIT.fits(&part) && shown.is_some_and(|text| !text.trim().is_empty()), "{part:?}");
        }
        for part in Dialect::Slack.parts(&markdown, LIMIT, Mentions::Neutralised) {
            let links = part.matches("<http").count();
            prop_assert!(LIMIT.fits(&part) && part.matches('<').count() == links, "{part:?}");
        }
    }
}

#[test]
fn a_text_that_fits_is_unchanged() {
    let text = format!("  {}\r\n", "é".repeat(1996));
    assert_eq!(parts(&text), [text]);
    assert_eq!(parts(" \n"), [""; 0]);
}

#[test]
fn cuts_fall_between_paragraphs_then_lines_then_words_then_graphemes() {
    let (long, short) = ("word ".repeat(250) + "end", "word ".repeat(90) + "end");
    for (gap, lesser) in [("\n\n", "\n"), ("\n", " ")] {
        let rest = format!("{short}{lesser}{short}");
        assert_eq!(parts(&format!("{long}{gap}{rest}")), [&*long, &rest]);
    }
    let family = "👩‍👩‍👧";
    let cut = parts(&family.repeat(600));
    assert_eq!(cut.concat(), family.repeat(600));
    assert!(cut.iter().all(|part| part.replace(family, "").is_empty()));
}

#[test]
fn code_keeps_its_language_and_its_indentation_across_a_cut() {
    let cut = parts(&format!("```python\n{}```", "    pass\n".repeat(300)));
    assert_eq!(cut.len(), 2);
    for part in cut {
        assert!(part.starts_with("```python\n    pass\n") && part.ends_with("pass\n```"));
    }
}

#[test]
fn a_cut_cannot_bring_an_image_or_a_mention_out_of_code() {
    let hidden = format!(
        "> ```\n> {} ![a](http://x/i) @all\n> ```",
        "word ".repeat(500)
    );
    assert!(!has_image(&hidden) && !has_mention(&hidden));
    assert!(
        !parts(&hidden)
            .iter()
            .any(|part| has_image(part) || has_mention(part))
    );
}

#[test]
fn long_hostile_texts_give_parts_that_fit() {
    for unit in [
        "> ", "*a ", "[", "![", "`a", "@", "\n", " ", "\u{301}", "<", "- ", "```\n", "|a", "**_",
    ] {
        let text = unit.repeat(50_000 / unit.len()) + "x";
        assert!(parts(&text).iter().all(|part| LIMIT.fits(part)), "{unit:?}");
        let telegram = Dialect::Telegram.parts(&text, LIMIT, Mentions::Neutralised);
        assert!(telegram.iter().all(|part| LIMIT.fits(part)), "{unit:?}");
    }
}
