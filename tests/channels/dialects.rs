use nightdesk_channels::markdown::{
    Dialect, Limit, Mentions, headings_as_bold, tables_as_code, to_html,
};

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
