//! HTML as text.

use nightdesk_host::html::{TooComplex, to_markdown};

#[test]
fn every_cell_keeps_its_column() {
    for (rows, expected) in [
        (
            "<tr><th>Debit<th>Credit<tr><td><td>75<tr><td>9<td>&nbsp;",
            "| Debit | Credit |\n| --- | --- |\n| | 75 |\n| 9 | |",
        ),
        ("<tr><td></td><td>75</td></tr>", "| | 75 |"),
        (
            "<tr><td>a<td>b<td>c<tr><th colspan=2>Total<td>9",
            "| a | b | c |\n| Total | | 9 |",
        ),
        (
            "<tr><td rowspan=2>May<td>1<td>2<tr><td>3<td>4<tr><td>June<td>5<td>6",
            "| May | 1 | 2 |\n| | 3 | 4 |\n| June | 5 | 6 |",
        ),
        (
            "<tr><td><p>a|b</p><p>c</p><td><table><tr><td>75</table>",
            "| a\\|b<br>c | 75 |",
        ),
        (
            "<caption>Due</caption><tr><td title='>'><s>490</s> 49<td><img alt=paid>",
            "Due\n\n| ~~490~~ 49 | paid |",
        ),
    ] {
        assert_eq!(
            to_markdown(&format!("<table>{rows}</table>")).unwrap(),
            expected
        );
    }
}

#[test]
fn a_table_that_only_lays_the_page_out_leaves_no_trace() {
    let passage = "<h1>Invoice</h1><p>Dear Ann,</p><ol start=3><li><p>Pay<li>Smile</ol>\
        <table><tr><td></td><td>75</td></tr></table>";
    let expected = "# Invoice\n\nDear Ann,\n\n3. Pay\n4. Smile\n\n| | 75 |";
    for (before, after) in [
        ("", ""),
        ("<table><tr><td>", "</td></tr></table>"),
        (
            "<table><tr><td>&nbsp;<td><table><tr><td>",
            "</table><td></table>",
        ),
    ] {
        assert_eq!(
            to_markdown(&[before, passage, after].concat()).unwrap(),
            expected
        );
    }
}

#[test]
fn a_hostile_page_is_read_or_refused() {
    for opener in [
        "<table><tr><td>",
        "<b><p>",
        "<ul><li>",
        "<a href=#>",
        "</table>",
    ] {
        let text = to_markdown(&(opener.repeat(50_000) + "core")).unwrap();
        assert!(text.ends_with("core") && text.len() < 100, "{opener}");
    }
    let spans = "<table><tr><td colspan=999 rowspan=0>".to_owned() + &"<tr><td>".repeat(2_000);
    assert_eq!(to_markdown(&spans), Err(TooComplex::Cells));
    for count in [1_001, 2_000_000] {
        let attributes: String = (0..count).map(|number| format!(" a{number}")).collect();
        assert_eq!(
            to_markdown(&format!("<p{attributes}>")),
            Err(TooComplex::Attributes)
        );
    }
}

#[test]
fn an_elements_own_style_holds_until_the_element_ends() {
    const STRUCK: &str = "style='text-decoration:line-through'";
    for (html, expected) in [
        (
            "<table><tr STRUCK><td>Tea <td>5<tr><td>Milk<td><s>3<tr><td>Rum<td>4</table>",
            "| ~~Tea~~ | ~~5~~ |\n| Milk | ~~3~~ |\n| Rum | 4 |",
        ),
        ("<h2 STRUCK>Old</h2>New", "## ~~Old~~\n\nNew"),
        ("<del>a<br>b <b>c</b></del> d", "~~a~~\n~~b c~~ d"),
        ("<p><s>a<p>b</s> c", "~~a~~\n\n~~b~~ c"),
        ("<span style='display:block'>2</span>15", "2\n15"),
        (
            "<div style='display: flex'><b>2</b><b>1<i>5</i></b></div>",
            "2 15",
        ),
        ("<a href=/b style='display:block'>a</a>c", "a (/b)\nc"),
        (
            "<b style='float:left'>1042</b><b style='float:right'>15</b>",
            "1042 15",
        ),
        (
            "2<i style='margin-left:1em'>1</i>5<i style='margin-left:1px'>0</i>",
            "2 1 50",
        ),
        ("2<i style='display:inline-block;width:9em'>15</i>", "2 15"),
        ("<i style='/* a note */ display:none'>H</i>a", "a"),
        ("<div><s>a</div><div>b</s> c</div>", "~~a~~\n~~b~~ c"),
        ("<legend>Room 7</legend>8 guests", "Room 7\n8 guests"),
        (
            "<div style='white-space:pre-wrap'>a  1\n20</div>b\nc",
            "a  1\n20\nb c",
        ),
        ("<p>a<span hidden>H<p>b", "a\n\nb"),
        ("<p>a<b hidden>H<p>H</b>b", "a\nb"),
        ("<ul><li>a<span hidden>H<li>b</ul>", "- a\n- b"),
        ("<h1 hidden>H</h2>a", "a"),
        ("<a hidden>H<a>a</a>", "a"),
        ("<p>a<div hidden><p>H</p><ul><li>H</ul></div>b", "a\nb"),
        ("<iframe><p>H</iframe><dialog>H</dialog>a", "a"),
    ] {
        let html = html.replace("STRUCK", STRUCK);
        assert_eq!(to_markdown(&html).unwrap(), expected, "{html}");
    }
}

#[test]
fn careless_markup_is_read_as_a_browser_reads_it() {
    for (html, expected) in [
        ("\u{feff}<P>a\0b&nbsp&amp &#x20AC;&notit; é", "ab & €¬it; é"),
        ("<IMG ALT=first alt=second>", "first"),
        ("<b>a</b hidden><img>b", "ab"),
        (
            "<script>if (a<b) '</p><!--'</script>a<style><p></STYLE >b",
            "ab",
        ),
        (
            "<?xml:namespace prefix=o />a<![if !mso]>b<![endif]><!--c-->",
            "ab",
        ),
        ("a < b <3 <p", "a < b <3"),
        (
            "<textarea>a <script>\n&lt;b></textarea>c",
            "a <script>\n<b>\nc",
        ),
        ("<script><!-- '<script></script>' --></script>a", "a"),
        (
            "<select><option>a<option selected>b<option>c</select>",
            "a\n[x] b\nc",
        ),
    ] {
        assert_eq!(to_markdown(html).unwrap(), expected, "{html}");
    }
}

#[test]
fn what_only_attributes_say_is_kept() {
    for (html, expected) in [
        (
            "Pay <span style='text-decoration: line-through'><span>3</span>50</span> 300",
            "Pay ~~350~~ 300",
        ),
        (
            "<ol type=a start=26><li>x<li>y<ol type=I><li value=4>z</ol></ol>",
            "z. x\naa. y\n  IV. z",
        ),
        (
            "<ol type=1 style='LIST-STYLE-TYPE: upper-alpha'><li>x<li type=i>y</ol>",
            "A. x\nii. y",
        ),
        (
            "<ol reversed start=2><li>x<li>y</ol><ul type=disc><li>z</ul>",
            "2. x\n1. y\n- z",
        ),
        (
            "<ol><li>a</ol><ol reversed><li>x<ol reversed><li>p<li>q</ol><li hidden>h<li>y<li>z</ol>",
            "1. a\n3. x\n  2. p\n  1. q\n2. y\n1. z",
        ),
        (
            "Pay <div style=display:inline>1</div><div style=display:inline>00</div> now<div>Bye</div>",
            "Pay 100 now\nBye",
        ),
        ("<div style=display:inline>1<div>2</div>3</div>", "1\n2\n3"),
        (
            "<p style=display:inline>1</p><p style=display:inline>2</p>",
            "12",
        ),
        (
            "<ol><li>a<li style=display:block>note<li>b</ol>",
            "1. a\n- note\n2. b",
        ),
        (
            "<ol style=list-style:none><li>4. a<li>5. b</ol>",
            "- 4. a\n- 5. b",
        ),
        (
            "<ol><li><ol><li>x<li>y</ol><li>b</ol>",
            "1.\n  1. x\n  2. y\n2. b",
        ),
        (
            "<ol reversed start=1><li>a<li>b<li>c</ol>",
            "1. a\n0. b\n-1. c",
        ),
        (
            "<ol start=' 3x'><li>a<li value=-2>b<li>c</ol>",
            "3. a\n-2. b\n-1. c",
        ),
        ("<ol><li value=9>a<li>b</ol>", "9. a\n10. b"),
        (
            "<input type=checkbox>cancel<input type=checkbox checked>renew<input value=12><input type=hidden value=x>",
            "[ ] cancel [x] renew 12",
        ),
    ] {
        assert_eq!(to_markdown(html).unwrap(), expected);
    }
}
