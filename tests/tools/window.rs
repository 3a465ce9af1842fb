use nightdesk_tools::declared::Window;
use serde_json::json;

use super::kit::{assert_has, config};

fn opening(window: &str, now: &str) -> Option<String> {
    let next = config::<Window>(window).next_opening(now.parse().unwrap());
    next.map(|time| time.to_string())
}

#[test]
fn a_window_over_midnight_belongs_to_the_day_it_opens() {
    let saturday_night = "from = '22:00'\nto = '02:00'\ndays = ['sat']";
    for (now, expected) in [
        ("2026-06-06T01:00Z", Some("2026-06-06T22:00:00Z")),
        ("2026-06-06T22:00Z", None),
        ("2026-06-07T01:59Z", None),
        ("2026-06-07T02:00Z", Some("2026-06-13T22:00:00Z")),
    ] {
        assert_eq!(
            opening(saturday_night, now).as_deref(),
            expected,
            "at {now}"
        );
    }
    let all_sunday = "from = '00:00'\nto = '00:00'\ndays = ['sun']";
    assert_eq!(opening(all_sunday, "2026-06-07T23:59Z"), None);
}

#[test]
fn hours_follow_the_zone_through_changes_of_the_clocks() {
    let berlin = |from, to| format!("from = '{from}'\nto = '{to}'\ntimezone = 'Europe/Berlin'");
    for (window, now, expected) in [
        (
            berlin("04:00", "05:00"),
            "2026-03-28T00:00Z",
            "2026-03-28T03:00:00Z",
        ),
        (
            berlin("04:00", "05:00"),
            "2026-03-29T00:00Z",
            "2026-03-29T02:00:00Z",
        ),
        // 02:00 to 03:00 does not exist on the 29th.
        (
            berlin("02:30", "04:00"),
            "2026-03-29T00:00Z",
            "2026-03-29T01:00:00Z",
        ),
        (
            berlin("02:10", "02:50"),
            "2026-03-29T00:00Z",
            "2026-03-30T00:10:00Z",
        ),
        // It happens twice on the 25th.
        (
            berlin("02:10", "02:50"),
            "2026-10-25T00:00Z",
            "2026-10-25T00:10:00Z",
        ),
    ] {
        assert_eq!(
            opening(&window, now).as_deref(),
            Some(expected),
            "{window} at {now}"
        );
    }
}

#[test]
fn bad_hours_and_zones_are_named() {
    let error = |window| {
        serde_json::from_value::<Window>(window)
            .unwrap_err()
            .to_string()
    };
    assert_has(
        &error(json!({"from": "2am", "to": "03:00"})),
        "`2am` is not a time of day",
    );
    assert_has(
        &error(json!({"from": "2:00", "to": "03:00", "timezone": "Berlin"})),
        "unknown time zone `Berlin`",
    );
}
