//! What a stranger's Markdown must not be able to do.

use nightdesk_channels::markdown::{to_html, without_mentions};
use nightdesk_core::markdown::without_images;
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::splitting::{seeded, soup};

#[test]
fn mail_html_runs_nothing_and_loads_nothing() {
    for (markdown, html) in [
        (
            "**a** <b onclick=x>b</b>",
            "<p><strong>a</strong> &lt;b onclick=x&gt;b&lt;/b&gt;</p>\n",
        ),
        (
            "<script>x</script>",
            "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>\n",
        ),
        (
            "![a](https://example.test/i)",
            "<p><a href=\"https://example.test/i\">a</a></p>\n",
        ),
        (
            "[![a](https://example.test/i)](https://example.test)",
            "<p><a href=\"https://example.test\">a (https://example.test/i)</a></p>\n",
        ),
        (
            "[a](JavaScript:x) [b](data:,x) [c](//example.test)",
            "<p>a (JavaScript:x) b (data:,x) c (//example.test)</p>\n",
        ),
        (
            "<me@example.test>",
            "<p><a href=\"mailto:me@example.test\">me@example.test</a></p>\n",
        ),
        (
            r"\\files\_new\*.txt ¯\_(ツ)_/¯ \` `\_` \<b>",
            "<p>\\\\files\\_new\\*.txt ¯\\_(ツ)_/¯ \\` <code>\\_</code> \\&lt;b&gt;</p>\n",
        ),
        (
            "\\# C:\\temp\\\nnext\\\\*a*",
            "<p>\\# C:\\temp\\<br />\nnext\\\\<em>a</em></p>\n",
        ),
        ("Regards,\nthe desk", "<p>Regards,<br />\nthe desk</p>\n"),
    ] {
        assert_eq!(to_html(markdown), html);
    }
}

#[test]
fn images_become_links() {
    for (markdown, expected) in [
        ("See ![a](http://x/1 \"t\").", "See [a](http://x/1 \"t\")."),
        ("![](http://x/1)", "[image](http://x/1)"),
        (
            "![a][r] ![r]\n\n[r]: http://x/1",
            "[a][r] [r]\n\n[r]: http://x/1",
        ),
        ("!![a](http://x/1)", "[a](http://x/1)"),
        (
            "![![a](http://x/1)](http://x/2)",
            "[[a](http://x/1)](http://x/2)",
        ),
        ("a <IMG\nsrc=//x/1> <b>", "a &lt;IMG\nsrc=//x/1> <b>"),
        (
            "<div>\n![a](http://x/1)<video src=x>",
            "<div>\n[a](http://x/1)&lt;video src=x>",
        ),
    ] {
        assert_eq!(without_images(markdown), expected);
    }
    let untouched =
        "vec![1] \\![a](b) `![a](b)` Vec<Image> Box<Input>\r\n\r\n```html\n<img src=a>\n```\n";
    assert_eq!(without_images(untouched), untouched);
}

#[test]
fn mentions_are_broken_outside_code_and_addresses() {
    let broken =
        without_mentions("@a, (@org/team) _@b_ **@c** &#64;d x/@e <b>@f https://x.test/,@g");
    let expected = "@|a, (@|org/team) _@|b_ **@|c** &#64;|d x/@|e <b>@|f https://x.test/,@|g";
    assert_eq!(broken.replace('\u{200b}', "|"), expected);
    let untouched =
        "me@example.test, 3 @ 5, `@a` [b](https://example.test/@c)\n\n```java\n@Override\n```";
    assert_eq!(without_mentions(untouched), untouched);
}

pub fn has_image(markdown: &str) -> bool {
    Parser::new_ext(markdown, Options::ENABLE_TABLES).any(|event| match event {
        Event::Html(html) | Event::InlineHtml(html) => html.contains("<img src"),
        event => matches!(event, Event::Start(Tag::Image { .. })),
    })
}

/// Whether `@all` would be shown outside code.
pub fn has_mention(markdown: &str) -> bool {
    let (mut prose, mut in_code) = (String::new(), false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(text) if !in_code => prose.push_str(&text),
            Event::Text(_) => {}
            other => {
                in_code = matches!(other, Event::Start(Tag::CodeBlock(_)));
                prose.push(' ');
            }
        }
    }
    prose.contains(" @all")
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_image_or_mention_survives(markdown in soup(1..40)) {
        let clean = without_images(&markdown);
        prop_assert!(!has_image(&clean), "{clean}");
        prop_assert_eq!(&without_images(&clean), &clean);
        prop_assert!(!has_mention(&without_mentions(&markdown)));
        let html = to_html(&markdown);
        prop_assert!(!html.contains("<img") && !html.contains("<div") && !html.contains("href=\"java"));
    }
}
