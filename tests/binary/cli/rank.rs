use serde_json::{Value, json};

use super::Desk;

const ITEMS: &str = "id,title,channels,published_at,attrs.wordCount\n\
    1,Stout,beer,2026-03-01T08:00:00Z,30\n\
    2,青岛啤酒,beer|china,2026-03-01T09:00:00Z,20\n\
    3,Oolong,tea,2026-03-02T09:00:00Z,10\n";
const EVENTS: &str = "item,kind,actor,at\n\
    1,like,ann,2026-03-01T10:00:00Z\n\
    1,like,ann,2026-03-01T10:01:00Z\n\
    2,like,ann,2026-03-01T17:00:00Z\n\
    2,like,bob,2026-03-02T10:00:00Z\n\
    9,like,bob,2026-03-01T10:00:00Z\n";

fn desk() -> Desk {
    Desk::new(&[("items.csv", ITEMS), ("events.csv", EVENTS)])
}

/// The list as `id=score` pairs.
fn scores(desk: &Desk, flags: &str) -> String {
    let page: Value =
        serde_json::from_str(&desk.printed(&format!("hotlist rank --format json {flags}"))).unwrap();
    let pair = |row: &Value| format!("{}={}", row["id"].as_str().unwrap(), row["score"].as_f64().unwrap());
    page["items"].as_array().unwrap().iter().map(pair).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_flag_shapes_the_list() {
    let desk = desk();
    for (flags, expected) in [
        ("--preset top", "2=2 1=1 3=0"),
        ("--preset top --limit 1", "2=2"),
        ("--preset top --channel tea --channel china", "2=2 3=0"),
        ("--preset top --now 2026-03-01T17:00:00Z", "2=1 1=1"),
        ("--formula 'age / 1h' --where 'like > 0'", "1=26 2=25"),
        ("--formula '-w * attr.wordCount' --param w=2", "3=-20 2=-40 1=-60"),
        ("--formula 'like[today]'", "2=1 3=0 1=0"),
        ("--formula 'like[today]' --timezone Asia/Shanghai", "2=2 3=0 1=0"),
        ("--formula 'comment' --kind like=comment --column actor=", "2=2 1=2 3=0"),
    ] {
        assert_eq!(
            scores(&desk, &format!("--items items.csv --events events.csv {flags}")),
            expected,
            "{flags}"
        );
    }
    assert_eq!(scores(&desk, "--preset top --events events.csv - < events.csv"), "2=2 1=1 9=1");
}

#[test]
fn json_is_what_the_list_route_returns() {
    let server = crate::server("[boards.top]\npreset = 'top'");
    server.post_bytes("/v1/items", "text/csv", ITEMS).ok();
    server.post_bytes("/v1/events", "text/csv", EVENTS).ok();
    let mut served = server.get("/v1/boards/top/items?fresh=true").ok();
    served["as_of"] = json!("2026-03-02T10:00:00Z");
    let printed =
        desk().printed("hotlist rank --items items.csv --events events.csv --preset top --format json");
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), served);
}

#[test]
fn rows_with_no_time_belong_at_the_latest_time() {
    let desk = desk();
    desk.write("undated.csv", "item,kind\n7,view\n");
    assert_eq!(
        scores(&desk, "--events undated.csv events.csv --formula 'view[1m]' --where 'age == 0'"),
        "7=1"
    );
}

#[test]
fn a_formula_declares_the_kinds_of_the_files_and_no_others() {
    let desk = Desk::new(&[("events.csv", "item,kind\n1,share\n1,Share\n2,login\n")]);
    assert_eq!(scores(&desk, "--events events.csv --formula share --kind login="), "1=2");
    desk.assert_fails(
        "hotlist rank --events events.csv --formula share",
        1,
        &["events.csv, row 4", "--kind FROM="],
    );
    let typo = "hotlist rank --events events.csv --formula 'share + login + lik'";
    desk.assert_fails(typo, 1, &["--formula: line 1, column 17", "\"like\""]);
}

#[test]
fn bad_input_exits_with_1_and_bad_usage_with_2() {
    let desk = desk();
    desk.write("log.csv", "item,kind,user_id\n1,like,5\n");
    desk.write("gbk.csv", b"item,kind\n\xc6\xa1\xbe\xc6,like\n");
    desk.assert_fails("hotlist rank --events log.csv", 1, &["log.csv", "--column actor=user_id"]);
    desk.assert_fails("hotlist rank --events gbk.csv", 1, &["gbk.csv, row 2", "--encoding gbk"]);
    desk.assert_fails("hotlist rank --events events.csv missing.csv", 1, &["cannot read missing.csv"]);
    assert_eq!(scores(&desk, "--events gbk.csv --encoding gbk --preset top"), "啤酒=1");
    desk.assert_fails("hotlist rank", 2, &["--events"]);
    for flags in
        ["--preset hottest", "--preset top --formula 1", "--now soon", "--column user=x", "--kind a=b", "- -"]
    {
        desk.assert_fails(&format!("hotlist rank --events events.csv {flags}"), 2, &[]);
    }
}

#[test]
fn a_table_aligns_chinese_and_obeys_no_title() {
    let desk = desk();
    desk.write("more.json", json!({"id": 3, "title": "a\u{1b}[2J\nb"}).to_string());
    let expected = "\
        #  score  id  title     published         like\n\
        1      2  2   青岛啤酒  2026-03-01 09:00     2\n\
        2      1  1   Stout     2026-03-01 08:00     1\n\
        3      0  3   a\u{fffd}[2J b   2026-03-02 09:00     0\n\n\
        3 of 3 items, as of 2026-03-02 10:00:00 UTC\n";
    assert_eq!(
        desk.printed("hotlist rank --items items.csv more.json --events events.csv --preset top"),
        expected
    );
}

#[test]
fn csv_runs_nothing_in_a_spreadsheet() {
    let item = json!({"id": "@a", "title": " =1+1;-2", "author": -7, "channels": ["+x"], "published_at": 0});
    let desk = Desk::new(&[("items.json", &item.to_string())]);
    let printed = desk.printed("HOTLIST_FORMAT=csv hotlist rank --items items.json --formula -1.5");
    assert_eq!(printed.lines().nth(1), Some("1,'@a,-1.5,' =1+1;'-2,'+x,-7,1970-01-01T00:00:00Z,0,0,0,0,0"));
}
