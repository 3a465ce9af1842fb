//! Reads a mail server's verdict on a sender (RFC 8601).

use nightdesk_core::text::excerpt;

use super::Head;

/// The `authserv_id` for Exchange Online, whose header has no id or the one below.
pub const MICROSOFT_365: &str = "microsoft-365";
const MICROSOFT_ID: &str = "mx.microsoft.com";
/// Exchange removes this header from mail that enters the tenant, and writes its own.
const EXCHANGE_ORIGIN: &str = "X-MS-Exchange-Organization-AuthAs";

/// The receiving server, whose verdict is believed.
#[derive(Clone, Debug)]
pub struct Receiver {
    pub authserv_id: String,
    /// The domains of the mailbox's Microsoft 365 tenant.
    pub own_domains: Vec<String>,
}

impl Receiver {
    /// Says why not, unless the server found the mail to be from its From domain.
    pub fn verify(&self, head: &Head) -> Result<(), String> {
        let is_own = |own: &String| own.trim().eq_ignore_ascii_case(domain(&head.from));
        if is_from_tenant(head) && self.own_domains.iter().any(is_own) {
            return Ok(());
        }
        self.results(head)?.verify(&head.from)
    }

    pub fn results(&self, head: &Head) -> Result<Results, String> {
        let results = Results::topmost(head).ok_or("it has no Authentication-Results header")?;
        if !self.is_named(&results.server) {
            return Err(format!(
                "its topmost Authentication-Results header is from `{}`, and `authserv_id` is `{}`",
                excerpt(&results.server, 100),
                self.authserv_id
            ));
        }
        Ok(results)
    }

    /// Whether `authserv_id` is this server, or a domain that it is in.
    pub fn is_named(&self, server: &str) -> bool {
        let configured = self.authserv_id.trim().to_ascii_lowercase();
        let domain = configured.trim_start_matches(['*', '.']);
        server == canonical(domain) || server.ends_with(&format!(".{domain}"))
    }
}

/// Whether Exchange says that a user of the same tenant sent it. It means nothing at another server.
pub fn is_from_tenant(head: &Head) -> bool {
    let mut origins = head.values(EXCHANGE_ORIGIN).peekable();
    origins.peek().is_some() && origins.all(|origin| origin.eq_ignore_ascii_case("internal"))
}

/// One Authentication-Results header.
pub struct Results {
    /// In lower case.
    pub server: String,
    clauses: Vec<Clause>,
}

impl Results {
    pub fn parse(header: &str) -> Self {
        let clauses = clauses(header);
        let server = match clauses.first().map_or("", Clause::verdict) {
            result if result.contains('=') => MICROSOFT_365,
            name => canonical(name),
        };
        Self {
            server: server.to_owned(),
            clauses,
        }
    }

    /// The receiving server's. Fastmail writes several in a row, of which the last is about the
    /// sender. Whatever follows that one may have come with the mail.
    pub fn topmost(head: &Head) -> Option<Self> {
        let mut row = head.first_row("Authentication-Results");
        let mut results = Self::parse(&row.next()?);
        while !results.is_about_sender()
            && let Some(next) = row.next().map(|header| Self::parse(&header))
            && next.server == results.server
        {
            results = next;
        }
        Some(results)
    }

    /// Says why not, unless these results show the mail to be from the domain of `from`.
    pub fn verify(&self, from: &str) -> Result<(), String> {
        let claimed = domain(from);
        if (self.clauses.iter()).any(|clause| clause.verdict() == "dmarc=fail") {
            return Err(format!("DMARC failed for {claimed}"));
        }
        let vouches = |clause: &Clause| match clause.verdict() {
            "dmarc=pass" => clause.value("header.from").map_or(claimed, domain) == claimed,
            "dkim=pass" => clause.is_signed_by(from),
            "spf=pass" => (clause.value("smtp.mailfrom")).is_some_and(|it| is_aligned(it, from)),
            _ => false,
        };
        if claimed.is_empty() || !self.clauses.iter().any(vouches) {
            return Err(format!("no DMARC, DKIM or SPF pass is for {claimed}"));
        }
        Ok(())
    }

    /// Whether this group handed the mail to the server, whatever From says. Any forwarder in its
    /// domain passes SPF, so that counts only for the group's own bounce address.
    pub fn show_group(&self, group: &str) -> bool {
        let name = group.split('@').next().unwrap_or_default();
        let is_bounce_address = |address: &str| {
            let tag = address.strip_prefix(name);
            tag.is_some_and(|tag| tag.starts_with(['@', '+', '-'])) && is_aligned(address, group)
        };
        self.clauses.iter().any(|clause| match clause.verdict() {
            "dkim=pass" => clause.is_signed_by(group),
            "spf=pass" => clause.value("smtp.mailfrom").is_some_and(is_bounce_address),
            _ => false,
        })
    }

    fn is_about_sender(&self) -> bool {
        let mut methods = (self.clauses.iter()).filter_map(|it| it.verdict().split('=').next());
        methods.any(|method| matches!(method, "spf" | "dkim" | "dmarc" | "none"))
    }
}

/// One result, in words such as `dkim=pass` and `header.d=example.com`.
#[derive(Default)]
struct Clause(Vec<String>);

impl Clause {
    fn verdict(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    fn value(&self, property: &str) -> Option<&str> {
        (self.0.iter()).find_map(|word| word.strip_prefix(property)?.strip_prefix('='))
    }

    fn is_signed_by(&self, address: &str) -> bool {
        let signer = self.value("header.d").or(self.value("header.i"));
        signer.is_some_and(|signer| is_aligned(signer, address))
    }
}

fn canonical(server: &str) -> &str {
    match server {
        MICROSOFT_ID => MICROSOFT_365,
        other => other,
    }
}

pub fn domain(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or(address)
}

pub fn organisation(domain: &str) -> String {
    psl2::registrable_domain(domain).unwrap_or_else(|| domain.to_owned())
}

fn is_aligned(one: &str, other: &str) -> bool {
    organisation(domain(one)) == organisation(domain(other))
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
