//! The presets against their definitions, and the figures of other systems.

use hotlist_formula::{is_true, preset, presets};
use proptest::prelude::*;

use super::*;

/// An item's score under a preset, if it passes the preset's `where`.
fn rank(name: &str, item: &Item) -> Option<f64> {
    tuned(name, &[], item)
}

fn tuned(name: &str, changes: &[(&str, f64)], item: &Item) -> Option<f64> {
    let preset = preset(name).unwrap();
    let defaults = preset.params.iter().map(|(name, param)| (name.clone(), param.value(None).unwrap()));
    let params = defaults.chain(changes.iter().map(|&(name, value)| (name.to_owned(), value))).collect();
    let run = |text: &str| score(&compile_with(text, &params, &Limits::default()).unwrap(), item);
    preset.filter.as_deref().is_none_or(|filter| is_true(run(filter))).then(|| run(&preset.formula))
}

#[test]
fn every_file_is_a_preset() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/presets")).unwrap();
    for file in files {
        preset(file.unwrap().path().file_stem().unwrap().to_str().unwrap()).unwrap();
    }
    assert!(preset("hot").unwrap_err().message.starts_with("expected a preset (community, "));
}

#[test]
fn other_systems_figures_come_out() {
    let close =
        |found: f64, expected: f64, within: f64| assert!((found - expected).abs() < within, "{found}");
    let (like, dislike) = (count(Kind::LIKE), count(Kind::DISLIKE));
    close(rank("reddit", &[(like.clone(), 1.0), (Input::Published, 1262304000.0)]).unwrap(), 2850.5777, 1e-4);
    close(rank("reddit", &[(dislike, 1.0), (Input::Published, 1353107345.0)]).unwrap(), 4868.4298, 1e-4);
    close(rank("lemmy", &[(like.clone(), 1.0), (Input::Published, NOW)]).unwrap(), 0.137017, 1e-6);

    let tags =
        "let observed = events[1d]; let expected = events[2d] - observed; (observed - expected)^2 / expected";
    assert_eq!(score(&compile(tags).unwrap(), &[(window(None, 24), 13.0), (window(None, 48), 14.0)]), 144.0);

    let discourse =
        "like / (age/1h + 2)^1.2 + (like[7d] + comment[7d] - 1) / ((now - last(comment))/1h + 2)^1.2";
    let topic = [
        (like, 3.0),
        (window(Some(Kind::LIKE), 168), 3.0),
        (window(Some(Kind::COMMENT), 168), 2.0),
        (Input::Published, NOW),
        (Input::Last(Some(Kind::COMMENT)), NOW - 4.0 * 3600.0),
    ];
    close(score(&compile(discourse).unwrap(), &topic), 1.7717, 1e-4);
}

#[test]
fn on_reddit_more_dislikes_rank_lower() {
    let disliked = |times| rank("reddit", &[(count(Kind::DISLIKE), times), (Input::Published, NOW)]);
    assert!(disliked(1.0) > disliked(100.0));
}

#[test]
fn the_worked_examples_of_the_manual_are_right() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tuning.md"));
    let manual = manual.unwrap().replace("**", "");
    let check = |row: &str, scores: &[f64]| {
        let cells: Vec<_> = scores.iter().map(|score| format!("{score:.3}")).collect();
        let row = format!("{row} | {} |", cells.join(" | "));
        assert!(manual.contains(&row), "{row}");
    };
    let post = |hours: f64, [like, dislike, comment]: [f64; 3]| {
        let published = (Input::Published, NOW - hours * 3600.0);
        [
            published,
            (count(Kind::LIKE), like),
            (count(Kind::DISLIKE), dislike),
            (count(Kind::COMMENT), comment),
        ]
    };

    for (row, item) in [("200", post(24.0, [40.0, 0.0, 12.0])), ("30", post(2.0, [5.0, 0.0, 2.0]))] {
        let score =
            |days: f64, item: &Item| tuned("community", &[("period", days * 86_400.0)], item).unwrap();
        check(row, &[0.5, 1.0, 2.0].map(|days| score(days, &item) - score(days, &post(0.0, [0.0; 3]))));
    }
    for (hours, likes) in [(10.0, 101.0), (1.0, 11.0)] {
        let score = |gravity| tuned("hacker-news", &[("gravity", gravity)], &post(hours, [likes, 0.0, 0.0]));
        check(&format!("{likes} likes"), &[1.8, 1.2].map(|gravity| score(gravity).unwrap()));
    }
    for (like, dislike) in [(1.0, 0.0), (18.0, 2.0), (80.0, 20.0)] {
        let item = post(0.0, [like, dislike, 0.0]);
        let scores = [rank("best", &item), tuned("best", &[("z", 2.58)], &item)].map(Option::unwrap);
        check(&format!("{:.2}", like / (like + dislike)), &scores);
    }
    for (usual, recent, earlier) in [("100", 120.0, 5500.0), ("2", 30.0, 110.0)] {
        let item = [(window(None, 3), recent), (window(None, 168), recent + earlier)];
        check(usual, &[rank("trending", &item).unwrap()]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn presets_match_their_definitions(
        counts in prop::array::uniform5(prop_oneof![0..3, 0..5000].prop_map(f64::from)),
        featured in any::<bool>().prop_map(f64::from),
        age in prop_oneof![0..86_400, 0..900_000].prop_map(f64::from),
    ) {
        let [view, like, dislike, comment, favorite] = counts;
        let (published, hours, events) = (NOW - age, age / 3600.0, counts.iter().sum::<f64>());
        let mut item = vec![(Input::Featured, featured), (Input::Published, published)];
        // Half of each count is from today, a quarter from the last three hours, and all from this week.
        for (kind, n) in Kinds::default().iter().map(Some).zip(counts).chain([(None, events)]) {
            item.extend([(Input::Count(kind, Span::Lifetime), n), (Input::Count(kind, Span::Today), n / 2.0)]);
            item.extend([(window(kind, 3), n / 4.0), (window(kind, 168), n)]);
        }

        let points = (75.0 * featured + 10.0 * comment + 2.0 * like).max(1.0).log10();
        let days = (published - 1_577_836_800.0) / 86_400.0;
        let news = view + 3.0 * like + 5.0 * comment + 8.0 * favorite;
        let (net, n, z) = (like - dislike, like + dislike, 1.281551565545_f64);
        let p = like / n;
        let wilson = (p + z * z / (2.0 * n) - z * ((p * (1.0 - p) + z * z / (4.0 * n)) / n).sqrt()) / (1.0 + z * z / n);
        let recent = (events - dislike) / 4.0;
        let usual = 3.0 * recent / 55.0;
        let expected = [
            Some(points + days),
            Some(points + days.floor()),
            (hours <= 120.0).then_some(news * if hours <= 12.0 { 3.0 } else { 1.0 }),
            (hours <= 120.0).then_some(news / 2.0 + 3.0 * news / 2.0),
            Some(net.signum() * net.abs().max(1.0).log10() + (published - 1_134_028_003.0) / 45_000.0),
            Some((like - 1.0).max(0.0).powf(0.8) / (hours + 2.0).powf(1.8)),
            (hours < 168.0).then_some((net + 2.0).max(2.0).log10() / (hours + 2.0).powf(1.8)),
            (like + favorite >= 5.0).then_some((like + favorite - 1.0).powi(2) * 0.5_f64.powf(hours)),
            Some(if n == 0.0 { 0.0 } else { wilson }),
            Some(if like * dislike == 0.0 { 0.0 } else { n.powf(like.min(dislike) / like.max(dislike)) }),
            (recent >= 3.0).then_some((recent - usual) / (usual + 1.0).sqrt()),
            Some(net),
            Some(published),
        ];
        prop_assert_eq!(presets().len(), expected.len());
        for (preset, expected) in presets().iter().zip(expected) {
            let found = rank(preset.name, &item);
            let close = found.zip(expected).is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * b.abs().max(1.0));
            prop_assert!(close || found == expected, "{}: {found:?} is not {expected:?}", preset.name);
        }
    }
}
