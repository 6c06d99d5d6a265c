use hotlist_formula::{Drift, Param, check_name, free_names};
use hotlist_model::{Code, Zone};

use super::*;

#[test]
fn operators_bind_as_in_mathematics() {
    for (text, expected) in [
        ("1 + 2 * 3 - 4 / 2", 5.0),
        ("10 - 3 - 2", 5.0),
        ("-2^2", -4.0),
        ("2^3^2", 512.0),
        ("2^-1", 0.5),
        ("not 1 > 2 and 3", 1.0),
        ("1 or 0 and 0", 1.0),
        ("1e3 + .5 + 2.5E-1", 1000.75),
        ("1.5h + 250ms", 5400.25),
        ("max(1, 5, 3) + min(4, 2)", 7.0),
        ("if(0/0, 1, 2)", 2.0),
        ("sign(0) + sign(-3) + floor(-0.5)", -2.0),
        ("10^(like + 2)", 100.0),
        ("date(\"2020-01-01\")", 1_577_836_800.0),
        ("let a = 2; # two\nlet a = a * a; a + gravity", 5.8),
        ("now", NOW),
    ] {
        assert_eq!(score(&compile(text).unwrap(), &[]), expected, "{text}");
    }
}

#[test]
fn each_input_is_asked_for_once() {
    let text = "like + LIKE + events[2h] + events[span] + view[today] + decayed(like, 6h) + last(events) \
                + 转发 + attr.price + attr.\"30-day\" + featured + age + published";
    let expected = [
        count(Kind::LIKE),
        window(None, 2),
        Input::Count(Some(Kind::VIEW), Span::Today),
        Input::Count(Some(Kind::LIKE), Span::Decayed(Duration::hours(6))),
        Input::Last(None),
        count(Kind(5)),
        Input::Attr("price".into()),
        Input::Attr("30-day".into()),
        Input::Featured,
        Input::Published,
    ];
    assert_eq!(compile(text).unwrap().inputs(), expected);
}

#[test]
fn only_some_formulas_read_the_clock() {
    for text in ["now", "age", "published_today", "like[1h]", "like[today]", "decayed(like, 1h)"] {
        assert!(compile(text).unwrap().reads_clock(), "{text}");
    }
    assert!(!compile("like + published + last(like) + date('2020-01-01')").unwrap().reads_clock());
}

#[test]
fn a_formula_that_only_tests_the_age_changes_in_steps() {
    let drift = |text| compile(text).unwrap().drift().clone();
    assert_eq!(drift("like * if(published_today, 3, 1)"), Drift::InSteps(Vec::new()));
    assert_eq!(drift("like * (age <= 1h) + (1m > now - published)"), Drift::InSteps(vec![3600.0, 60.0]));
    for text in [
        "age",
        "age < like",
        "(age < 1h) * age",
        "age / 2 < 1h",
        "now < 5",
        "age == 1h",
        "like[1h] * (age < 1h)",
    ] {
        assert_eq!(drift(text), Drift::Steadily, "{text}");
    }
}

#[test]
fn a_date_is_read_in_the_zone() {
    let zone = "Asia/Shanghai".parse().unwrap();
    let (kinds, params, limits) = Default::default();
    let scope = Scope { kinds: &kinds, params: &params, zone: Some(&zone), limits: &limits };
    assert_eq!(score(&Formula::compile("date(\"1970-01-02\")", &scope).unwrap(), &[]), 16.0 * 3600.0);
}

#[test]
fn a_score_is_never_negative_zero() {
    assert_eq!(score(&compile("-like").unwrap(), &[]).to_bits(), 0);
}

#[test]
fn an_explanation_has_the_names_the_lets_and_the_outermost_terms() {
    let formula = compile("let s = like - dislike; 10 * (s + 1) + like[2h] / gravity + 7").unwrap();
    let item = [(count(Kind::LIKE), 5.0), (count(Kind::DISLIKE), 1.0), (window(Some(Kind::LIKE), 2), 3.6)];
    let terms = formula.explain(CLOCK, |i| read(&item, &formula.inputs()[i]));
    let terms: Vec<_> = terms.iter().map(|term| format!("{} = {}", term.term, term.value)).collect();
    let expected =
        ["like = 5", "dislike = 1", "s = 4", "like[2h] = 3.6", "gravity = 1.8", "10 * (s + 1) = 50"];
    assert_eq!(terms, [&expected[..], &["like[2h] / gravity = 2"]].concat());
}

#[test]
fn long_chains_and_repeated_lets_are_cheap() {
    let item = [(count(Kind::LIKE), 1.0)];
    assert_eq!(score(&compile(&["like"; 3000].join("+")).unwrap(), &item), 3000.0);
    let doubling = format!("let a = like; {} a", "let a = a + a;".repeat(1000));
    assert_eq!(score(&compile(&doubling).unwrap(), &item), 2f64.powi(1000));
}

#[test]
fn size_and_depth_are_limited() {
    let nest = |open: &str, close: &str, depth| format!("{}like{}", open.repeat(depth), close.repeat(depth));
    let generous = Limits { formula_depth: u64::MAX, ..Limits::default() };
    for (open, close) in [("(", ")"), ("abs(", ")"), ("-", ""), ("not ", ""), ("2^", ""), ("if(1,1,", ")")] {
        assert!(compile(&nest(open, close, 64)).is_ok(), "{open}");
        assert_eq!(compile(&nest(open, close, 65)).unwrap_err().code, Code::LimitExceeded, "{open}");
        assert!(compile_with(&nest(open, close, 2000), &BTreeMap::new(), &generous).is_err(), "{open}");
    }
    assert_eq!(compile(&"1+".repeat(9000)).unwrap_err().code, Code::LimitExceeded);
}

#[test]
fn free_names_are_the_kinds_and_params() {
    let text = "let s = share * w; let w = w + 1; max(s, attr.price) + decayed(tip, 1h) + share[today] + age";
    assert_eq!(free_names(text), ["share", "w", "tip"]);
}

#[test]
fn a_name_must_be_usable() {
    for name in ["share", "_x1", "转发", "floor"] {
        assert_eq!(check_name(name), Ok(()));
    }
    for name in ["", "1st", "thumbs-up", "a b", "age", "Events", "let"] {
        assert!(check_name(name).is_err(), "{name}");
    }
}

#[test]
fn params_are_numbers_durations_and_times() {
    let text = "a = 2\nb = '6h'\nc = '1970-01-02T00:00:00Z'\nd = '-1.5'\ne = '1970-01-02'\nf = 0.5";
    let params: BTreeMap<String, Param> = toml::from_str(text).unwrap();
    let values: Vec<_> = params.values().map(|param| param.value(Some(&Zone::default())).unwrap()).collect();
    assert_eq!(values, [2.0, 21_600.0, 86_400.0, -1.5, 86_400.0, 0.5]);
    assert!(params["e"].value(None).unwrap_err().message.contains("timezone"));
    for bad in ["soon", "inf", "NaN"] {
        assert!(Param::Text(bad.into()).value(None).is_err(), "{bad}");
    }

    assert_eq!(serde_json::to_string(&[&params["b"], &params["f"]]).unwrap(), r#"["6h",0.5]"#);
}
