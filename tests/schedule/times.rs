use serde_json::json;

use super::schedule;
use crate::support::problems;

fn fires(cron: &str, zone: &str, after: &str, count: usize, format: &str) -> String {
    let config = schedule(json!({"cron": cron, "timezone": zone}));
    let times = config.fire_times(after.parse().unwrap(), count).unwrap();
    let spelt: Vec<_> = (times.iter().map(|time| time.strftime(format).to_string())).collect();
    spelt.join(", ")
}

/// From Thursday, 1 January 2026.
fn days(cron: &str, count: usize) -> String {
    fires(cron, "UTC", "2026-01-01T12:00:00.5Z", count, "%a %-d")
}

#[test]
fn weekdays_are_numbered_as_in_crontab() {
    assert_eq!(days("0 9 * * 1-5", 3), "Fri 2, Mon 5, Tue 6");
    assert_eq!(days("0 9 * * 0", 2), "Sun 4, Sun 11");
    assert_eq!(days("0 9 * * 7", 2), "Sun 4, Sun 11");
    assert_eq!(days("0 9 * * 5-7", 4), "Fri 2, Sat 3, Sun 4, Fri 9");
    assert_eq!(days("0 9 * jan sat,SUN", 2), "Sat 3, Sun 4");
    assert_eq!(days("0 9 * * FRI-SUN", 4), "Fri 2, Sat 3, Sun 4, Fri 9");
}

#[test]
fn either_day_field_is_enough() {
    assert_eq!(days("0 9 13 * fri", 4), "Fri 2, Fri 9, Tue 13, Fri 16");
}

#[test]
fn names_and_seconds_are_understood() {
    let next = |cron| fires(cron, "UTC", "2026-01-01T12:00:00.5Z", 1, "%F %T%.f");
    assert_eq!(next("@hourly"), "2026-01-01 13:00:00");
    assert_eq!(next("@daily"), "2026-01-02 00:00:00");
    assert_eq!(next("@weekly"), "2026-01-04 00:00:00");
    assert_eq!(next("@monthly"), "2026-02-01 00:00:00");
    assert_eq!(next("@yearly"), "2027-01-01 00:00:00");
    assert_eq!(next("*/20 * * * * *"), "2026-01-01 12:00:20");
    assert_eq!(next(" 0\t0  29 2 * "), "2028-02-29 00:00:00");
}

#[test]
fn every_fire_follows_the_zone() {
    let times = fires(
        "0 10 * * *",
        "Europe/Berlin",
        "2026-10-24T00:00Z",
        2,
        "%d %R%:z",
    );
    assert_eq!(times, "24 10:00+02:00, 25 10:00+01:00");
}

#[test]
fn a_clock_change_neither_drops_nor_doubles_a_fixed_time() {
    let new_york = |cron, after, count| fires(cron, "America/New_York", after, count, "%d %R %Z");
    let (spring, autumn) = ("2026-03-08T05:00Z", "2026-11-01T05:00Z");
    assert_eq!(
        new_york("30 2 * * *", spring, 2),
        "08 03:00 EDT, 09 02:30 EDT"
    );
    assert_eq!(
        new_york("30 2,14 * * *", spring, 2),
        "08 03:00 EDT, 08 14:30 EDT"
    );
    assert_eq!(
        new_york("30 1 * * *", autumn, 2),
        "01 01:30 EDT, 02 01:30 EST"
    );
    assert_eq!(
        new_york("*/15 * * * *", "2026-11-01T05:30Z", 3),
        "01 01:45 EDT, 01 01:00 EST, 01 01:15 EST"
    );
}

#[test]
fn a_bad_schedule_is_refused_at_its_key() {
    let cases = [
        (json!({"cron": "0 0 30 2 *"}), "cron", "never fires"),
        (json!({"cron": "0 9 * *"}), "cron", "has 4 fields"),
        (
            json!({"cron": "61 9 * * *"}),
            "cron",
            "not a cron expression",
        ),
        (
            json!({"cron": "*/0 * * * *"}),
            "cron",
            "not a cron expression",
        ),
        (json!({"cron": "@reboot"}), "cron", "not supported"),
        (
            json!({"cron": "@daily", "timezone": "Europe/Berln"}),
            "timezone",
            "`Europe/Berlin`?",
        ),
        (
            json!({"cron": "@daily", "timezone": "+2"}),
            "timezone",
            "IANA",
        ),
        (
            json!({"cron": "@daily", "discover": []}),
            "discover",
            "name a program",
        ),
    ];
    for (keys, key, words) in cases {
        let found = problems(|problems| schedule(keys).check(problems));
        assert_eq!(found.len(), 1, "{found:?}");
        assert_eq!(found[0].path, [key]);
        assert!(found[0].message.contains(words), "{found:?}");
    }
}
