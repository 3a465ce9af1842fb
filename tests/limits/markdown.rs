//! Markdown past its limits is shown more plainly, and loses no word.

use nightdesk_channels::markdown::{Limit, Mentions, split, tables_as_code, to_html};

#[test]
fn one_line_opens_32_quotes_and_further_markers_are_text() {
    for (markers, as_text) in [(32, 0), (40, 8)] {
        let html = to_html(&("> ".repeat(markers) + "core"));
        assert_eq!(html.matches("<blockquote>").count(), 32);
        assert_eq!(html.matches("&gt;").count(), as_text);
        assert!(html.contains("core"));
    }
}

#[test]
fn sixteen_levels_of_emphasis_are_opened_again_after_a_cut() {
    let text = "**a ".repeat(20) + &"word ".repeat(500) + &"b** ".repeat(20);
    let parts = split(&text, Limit::Characters(2000), Mentions::Allowed);
    assert_eq!(parts.len(), 2);
    assert!(
        parts[1].starts_with(&("**".repeat(16) + "word")),
        "{}",
        parts[1]
    );
    assert_eq!(parts.concat().matches("word").count(), 500);
}

#[test]
fn a_table_is_lined_up_only_if_that_makes_it_at_most_eight_times_as_long() {
    let wide = "w".repeat(40);
    let table = |rows| format!("|{wide}|{wide}|\n|-|-|\n{}", "|1|2|\n".repeat(rows));
    let last_row = |rows| {
        tables_as_code(&table(rows))
            .lines()
            .nth_back(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!(last_row(10), format!("| {:40} | {:40} |", "1", "2"));
    assert_eq!(last_row(100), "| 1 | 2 |");
}
