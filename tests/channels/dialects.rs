use nightdesk_channels::markdown::{
    Dialect, Limit, Mentions, headings_as_bold, split, tables_as_code, to_html,
};
use pulldown_cmark::{Event, Parser};

#[test]
fn every_element_has_a_form_in_slack_and_telegram() {
    for (markdown, slack, telegram) in [
        (
            "*a* ~~b~~ `c<d`",
            "_a_ ~b~ `c&lt;d`",
            "<i>a</i> <s>b</s> <code>c&lt;d</code>",
        ),
        ("# A **b**\nc\nd", "*A b*\n\nc\nd", "<b>A b</b>\n\nc\nd"),
        (
            "- a\n\n  3. b\n  4. c\n- [x] d\n\ny",
            "• a\n    3. b\n    4. c\n• ☑ d\n\ny",
            "",
        ),
        (
            "> a\n> b\n>\n> > c\n\nd",
            "> a\n> b\n> \n> c\n\nd",
            "<blockquote>a\nb\n\nc</blockquote>\n\nd",
        ),
        (
            "```sh\na\n\n  @b\n```\nc",
            "```\na\n\n  @b\n```\n\nc",
            "<pre>a\n\n  @b</pre>\n\nc",
        ),
        ("2024. a\n1999. b\n2000. c", "2024. a\n1999. b\n2000. c", ""),
        ("1. a\n1. b", "1. a\n2. b", ""),
        ("a\n\n---\n\nb", "a\n\n———\n\nb", ""),
        ("<div>\n*a*\n</div>", "&lt;div&gt;\n*a*\n&lt;/div&gt;", ""),
        (
            "[a](!channel) [b](javascript:x)",
            "a (!channel) b (javascript:x)",
            "",
        ),
        ("<me@example.test>", "me@example.test", ""),
        (
            "[a > b](https://example.test/?c=\"|&d)",
            "<https://example.test/?c=%22%7C&amp;d|a &gt; b>",
            "<a href=\"https://example.test/?c=%22%7C&amp;d\">a &gt; b</a>",
        ),
        (
            "|a|bb|\n|-|-|\n|ccc|d|",
            "```\n| a   | bb |\n| ccc | d  |\n```",
            "<pre>| a   | bb |\n| ccc | d  |</pre>",
        ),
    ] {
        let write = |dialect: Dialect| {
            dialect.parts(markdown, Limit::Characters(4000), Mentions::Neutralised)
        };
        assert_eq!(write(Dialect::Slack), [slack]);
        // An empty text stands for the same as Slack's.
        assert_eq!(
            write(Dialect::Telegram),
            [if telegram.is_empty() { slack } else { telegram }]
        );
    }
}

#[test]
fn stand_ins_leave_the_text_around_them_alone() {
    let table = "Before\n\n| a | b |\n|--|--|\n| 1 | ``` |\n\nAfter `|`";
    assert_eq!(
        tables_as_code(table),
        "Before\n\n```\n| a | b   |\n| 1 | ``` |\n```\n\nAfter `|`"
    );
    let headings = "# A **b** [c](d) #\ntext\n\nUnder\n===\n```\n# code\n```";
    assert_eq!(
        headings_as_bold(headings),
        "**A b [c](d)**\n\ntext\n\n**Under**\n\n```\n# code\n```"
    );
}

#[test]
fn a_table_in_a_mail_keeps_every_cell() {
    for (markdown, cells) in [
        (
            "| a | b |\n|-|-|\n| `ps | wc` | c |",
            ["<code>ps | wc</code>", "c"],
        ),
        (
            "| a | b |\n|-|-|\n| `ps \\| wc` | c |",
            ["<code>ps | wc</code>", "c"],
        ),
        ("| a | b |\n|-|-|\n| ` | ` |", ["`", "`"]),
        ("a | b\r\n-|-\r\n1 | 2 | 3 | 4\r\n", ["3", "4"]),
        (
            "> | a |\n> |-|\n> | `x||y` | c |",
            ["<code>x||y</code>", "c"],
        ),
        ("- item\n\n  | a |\n  |-|\n  | b | c |", ["b", "c"]),
    ] {
        let (html, cells) = (
            to_html(markdown),
            cells.map(|cell| format!("<td>{cell}</td>")),
        );
        assert!(html.contains(&cells.concat()), "{html}");
    }
}

#[test]
fn a_list_in_a_mail_keeps_the_numbers_that_were_written() {
    let expected = "<ol start=\"5\">\n<li>a</li>\n<li value=\"9\">b</li>\n<li>c</li>\n</ol>\n";
    assert_eq!(to_html("5. a\n9. b\n10. c"), expected);
}

/// What a reader sees of parts in Markdown.
fn rendered(parts: &[String]) -> String {
    let events = parts.iter().flat_map(|part| Parser::new(part));
    let text = |event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.to_string()),
        _ => None,
    };
    events.filter_map(text).collect()
}

const LIMIT: Limit = Limit::Characters(2000);

/// In Slack, Telegram and mail.
fn rewritten(markdown: &str) -> [String; 3] {
    let write = |dialect: Dialect| dialect.parts(markdown, LIMIT, Mentions::Allowed).concat();
    [
        write(Dialect::Slack),
        write(Dialect::Telegram),
        to_html(markdown),
    ]
}

#[test]
fn a_definition_that_gives_no_link_its_address_is_shown() {
    let far = format!(
        "[a]\n\n{}\n\n[a]: https://example.test/kept",
        "word ".repeat(500)
    );
    for markdown in [
        "[note]: kept",
        "Done.\r\n\r\n[note]: https://example.test \"kept\"\r\n",
        "[a]: first\n[b]:\n  kept\nAnd more.",
        "> 1. [note]: kept",
        "- a\n- [note]: kept\n- c",
        "# Title\n[^1]: kept",
        "See [note].\n\n[note]: kept",
        "[a]\n\n[a]: https://example.test\n[A]: kept",
        &far,
    ] {
        for shown in rewritten(markdown) {
            assert!(shown.contains("kept"), "{markdown:?}: {shown:?}");
        }
        let shown = rendered(&split(markdown, LIMIT, Mentions::Allowed));
        assert!(shown.contains("kept"), "{markdown:?}: {shown:?}");
    }
    for untouched in [
        "See [a] and [b][].\n\n[a]: https://example.test\n[B]: ../b.md",
        "```\n[a]: b\n```\n\n    [c]: d\n\n- [x] e\n  [f]: g",
    ] {
        assert_eq!(split(untouched, LIMIT, Mentions::Allowed), [untouched]);
    }
}

#[test]
fn a_link_keeps_its_address_when_it_is_cut_from_its_definition() {
    let markdown = format!(
        "See [*one*][a], [b][] and [c].\n\n{}\n\n[a]: https://example.test/a\n\
         [b]: <https://example.test/b (2)>\n[c]: https://example.test/c 'Title'",
        "word ".repeat(500)
    );
    let parts = split(&markdown, LIMIT, Mentions::Allowed);
    assert_eq!(
        parts[0].lines().next().unwrap(),
        "See [*one*](https://example.test/a), [b](https://example.test/b%20%282%29) \
         and [c](https://example.test/c)."
    );
    assert!(rendered(&parts).contains("Title"));
}

#[test]
fn a_source_that_is_not_cited_breaks_no_other_link() {
    let markdown = "See [one][1] and [three][3].\n\n[1]: https://example.test/one\n\
        [2]: https://example.test/two\n[3]: https://example.test/three";
    let whole = rendered(&split(markdown, LIMIT, Mentions::Allowed));
    for shown in rewritten(markdown).into_iter().chain([whole]) {
        assert!(!shown.contains("[three]"), "{shown}");
        assert!(shown.contains("example.test/two"), "{shown}");
    }
}

#[test]
fn words_in_an_elements_attributes_are_shown() {
    for markdown in [
        "[a](https://example.test 'kept')",
        "[](https://example.test/kept)",
        "[a](kept)",
        "|a|\n|-|\n|[b]|\n\n[b]: https://example.test/kept",
        "```Total: kept\n1\n```",
    ] {
        for shown in rewritten(markdown) {
            assert!(shown.contains("kept"), "{markdown:?}: {shown:?}");
        }
    }
}
