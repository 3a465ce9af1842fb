use nightdesk_triggers::webhook::WebhookConfig;

use crate::support::problems;

#[test]
fn each_mistake_is_reported_at_its_key() {
    let signed = "verify = 'hmac'\nsecret = 's'\nhmac";
    for (table, key, words) in [
        ("verify = 'github'", "verify", "needs a secret"),
        ("verify = 'github'\nsecret = []", "verify", "needs a secret"),
        ("verify = 'github'\nsecret = ' '", "secret", "empty"),
        (
            "verify = 'github'\nsecret = ['a', 'b', 'c']",
            "secret",
            "or two",
        ),
        ("verify = 'none'\nsecret = 's'", "secret", "never look"),
        (
            "verify = 'standard'\nsecret = 'not base64!'",
            "secret",
            "whsec_",
        ),
        ("verify = 'none'\npath = '/github'", "path", "/hooks/github"),
        ("verify = 'none'\npath = 'a/../b'", "path", "not a path"),
        (
            "verify = 'none'\ndedupe = '{{ event.paylod }}'",
            "dedupe",
            "`payload`",
        ),
        (
            "verify = 'none'\ndedupe_for = '1h'",
            "dedupe_for",
            "needs `dedupe`",
        ),
        ("verify = 'none'\nmax_body = '1GB'", "max_body", "64.0 MiB"),
        ("verify = 'none'\nallow = ['*']", "allow", "`when`"),
        ("verify = 'none'\nallow_bots = true", "allow_bots", "github"),
        ("verify = 'none'\nhmac = { header = 'X' }", "hmac", "verify"),
        (
            "verify = 'slack'\nsecret = 's'",
            "verify",
            "who may start runs",
        ),
        (
            "verify = 'telegram'\nsecret = 's'\nallow = [1, '@name']",
            "allow.1",
            "not a user id",
        ),
        (
            "verify = 'hmac'\nsecret = 's'",
            "verify",
            "where the signature is",
        ),
        (
            &format!("{signed} = {{ header = 'X Y' }}"),
            "hmac.header",
            "header's name",
        ),
        (
            &format!("{signed} = {{ header = 'X', signed = '{{body}}.x' }}"),
            "hmac.signed",
            "end in",
        ),
        (
            &format!("{signed} = {{ header = 'X', signed = '{{timestamp}}{{body}}' }}"),
            "hmac.signed",
            "each other",
        ),
    ] {
        let config: WebhookConfig = toml::from_str(table).unwrap();
        let found = problems(|found| config.check(found));
        assert_eq!(found.len(), 1, "{table}: {found:?}");
        assert_eq!(found[0].path.join("."), key);
        assert!(found[0].message.contains(words), "{found:?}");
    }
}

#[test]
fn verify_must_be_written_out() {
    let error = toml::from_str::<WebhookConfig>("secret = 's'").unwrap_err();
    assert!(error.to_string().contains("missing field `verify`"));
}
