//! The texts that a template compares its variables with.

use minijinja::machinery::Token;

use super::Template;
use super::paths::paths;

impl Template {
    /// Each variable with a text that it is tested for, as in `a.b == 'x'` or `a.b in ['x', 'y']`.
    pub fn tested_texts(&self) -> Vec<(String, String)> {
        use Token::{BracketClose, BracketOpen, Eq, Ident, Int, Ne, ParenClose, ParenOpen};
        let (tokens, mut found) = (Vec::from_iter(self.source().tokens()), Vec::new());
        for path in paths(&tokens) {
            let (before, texts, after) = match (&tokens[..path.start], &tokens[path.end..]) {
                (before, rest @ [Eq | Ne, _, after @ ..]) => (before, &rest[1..2], after),
                (all @ [before @ .., _, Eq | Ne], after) => {
                    (before, &all[before.len()..=before.len()], after)
                }
                (
                    before,
                    [Ident("in"), BracketOpen | ParenOpen, rest @ ..]
                    | [
                        Ident("not"),
                        Ident("in"),
                        BracketOpen | ParenOpen,
                        rest @ ..,
                    ],
                ) => {
                    let is_item = |it: &&Token| text(it).is_some() || matches!(it, Token::Comma);
                    match rest.split_at(rest.iter().take_while(is_item).count()) {
                        (items, [BracketClose, after @ ..]) => (before, items, after),
                        // Round a single text, parentheses make no list.
                        (items @ [_, _, ..], [ParenClose, after @ ..]) => (before, items, after),
                        _ => continue,
                    }
                }
                _ => continue,
            };
            if before.last().is_some_and(is_edge) && after.first().is_some_and(is_edge) {
                let name = String::from_iter(tokens[path].iter().map(|token| match token {
                    Ident(name) => (*name).to_owned(),
                    Int(index) => index.to_string(),
                    _ => ".".to_owned(),
                }));
                let texts = texts.iter().filter_map(text);
                found.extend(texts.map(|text| (name.clone(), text.to_owned())));
            }
        }
        found
    }
}

fn text<'a>(token: &'a Token) -> Option<&'a str> {
    match token {
        Token::Str(text) => Some(text),
        Token::String(text) => Some(text),
        _ => None,
    }
}

/// Whether it ends a comparison, so that no filter or `~` changes one of its sides.
fn is_edge(token: &Token) -> bool {
    use Token::{BlockEnd, Ident, ParenClose, ParenOpen, VariableEnd, VariableStart};
    matches!(
        token,
        Ident("and" | "or" | "not" | "if" | "elif" | "else")
            | ParenOpen
            | ParenClose
            | VariableStart
            | VariableEnd
            | BlockEnd
    )
}
