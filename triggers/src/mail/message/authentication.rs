//! Reads the receiving server's verdict on a sender (RFC 8601).

use nightdesk_core::text::excerpt;

/// The `authserv_id` for Exchange Online, whose header starts with its first result.
const NAMELESS: &str = "microsoft-365";

/// One result, in words such as `dkim=pass` and `header.d=example.com`.
#[derive(Default)]
struct Clause(Vec<String>);

impl Clause {
    fn verdict(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    fn domain_of(&self, property: &str) -> Option<&str> {
        let mut words = self.0.iter();
        let value = words.find_map(|word| word.strip_prefix(property)?.strip_prefix('='))?;
        Some(domain(value))
    }
}

/// Only the topmost header counts: any below it may have come with the mail.
pub fn verify(topmost: Option<&str>, authserv_id: &str, from: &str) -> Result<(), String> {
    let clauses = clauses(topmost.ok_or("it has no Authentication-Results header")?);
    let server = match clauses.first().map_or("", Clause::verdict) {
        result if result.contains('=') => NAMELESS,
        name => name,
    };
    if !server.eq_ignore_ascii_case(authserv_id.trim()) {
        return Err(format!(
            "its topmost Authentication-Results header is from `{}`, and `authserv_id` is `{authserv_id}`",
            excerpt(server, 100)
        ));
    }
    let claimed = domain(from);
    if clauses
        .iter()
        .any(|clause| clause.verdict() == "dmarc=fail")
    {
        return Err(format!("DMARC failed for {claimed}"));
    }
    let is_aligned = |domain: Option<&str>| {
        domain.is_some_and(|domain| organisation(domain) == organisation(claimed))
    };
    let vouches = |clause: &Clause| match clause.verdict() {
        "dmarc=pass" => clause.domain_of("header.from").unwrap_or(claimed) == claimed,
        "dkim=pass" => is_aligned(
            clause
                .domain_of("header.d")
                .or(clause.domain_of("header.i")),
        ),
        "spf=pass" => is_aligned(clause.domain_of("smtp.mailfrom")),
        _ => false,
    };
    if claimed.is_empty() || !clauses.iter().any(vouches) {
        return Err(format!("no DMARC, DKIM or SPF pass is for {claimed}"));
    }
    Ok(())
}

fn domain(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or(address)
}

fn organisation(domain: &str) -> &str {
    psl::domain_str(domain).unwrap_or(domain)
}

/// Splits at semicolons and spaces, but not at those in comments and quotes, which a sender can write.
fn clauses(header: &str) -> Vec<Clause> {
    let (mut clauses, mut clause, mut word) = (Vec::new(), Clause::default(), String::new());
    let (mut comments, mut quoted) = (0_usize, false);
    let mut characters = header.chars().chain([';']);
    while let Some(character) = characters.next() {
        let mut ends_word = false;
        match character {
            '\\' if quoted || comments > 0 => word.extend(characters.next().filter(|_| quoted)),
            '"' if comments == 0 => quoted = !quoted,
            _ if quoted => word.push(character),
            '(' => comments += 1,
            ')' if comments > 0 => (comments, ends_word) = (comments - 1, true),
            _ if comments > 0 => {}
            _ if character == ';' || character.is_whitespace() => ends_word = true,
            _ => word.push(character),
        }
        if ends_word && !word.is_empty() {
            clause
                .0
                .push(std::mem::take(&mut word).to_ascii_lowercase());
        }
        if ends_word && character == ';' {
            clauses.push(std::mem::take(&mut clause));
        }
    }
    clauses
}
