//! The results as Markdown.

use super::{Line, Verdict, median, round};
use crate::rows::{Target, Unit};

const HEADINGS: [&str; 9] = ["Row", "Work", "hotlist", "Peer", "Ratio", "Must", "Goal", "Result", "Remarks"];

pub fn table(lines: &[Line]) -> String {
    let head = [HEADINGS.map(str::to_owned), HEADINGS.map(|_| "---".to_owned())];
    head.into_iter()
        .chain(lines.iter().map(cells))
        .map(|cells| format!("| {} |\n", cells.join(" | ")))
        .collect()
}

fn cells(line: &Line) -> [String; HEADINGS.len()] {
    let (row, unit) = (line.row, line.row.unit);
    let shown = |runs| figure(runs, unit).filter(|_| !line.failed);
    let is_excess = matches!(row.must, Some(Target::PeerPlus(_)));
    let verdict = match line.verdict() {
        Verdict::Failed => "**FAILED**",
        Verdict::Missed => "**missed**",
        Verdict::ShortOfGoal => "short of goal",
        Verdict::Met => "met",
        Verdict::Unjudged => "",
    };
    [
        Some(line.name()),
        Some(row.work.to_owned()),
        shown(&line.ours),
        shown(&line.peer).map(|figure| format!("{}: {figure}", row.peer)),
        line.ratio().filter(|_| !is_excess).map(|ratio| format!("{}x", round(ratio))),
        row.must.map(|must| target(must, unit)),
        row.goal.map(|goal| target(goal, unit)),
        Some(verdict.to_owned()),
        Some(line.remark.clone()),
    ]
    .map(Option::unwrap_or_default)
}

/// The median, and the range if there were several runs.
fn figure(runs: &[f64], unit: Unit) -> Option<String> {
    let median = unit.show(median(runs)?);
    let [least, most] = [f64::min, f64::max].map(|pick| runs.iter().copied().fold(f64::NAN, pick));
    Some(match runs.len() {
        1 => median,
        _ => format!("{median} ({} to {})", unit.show_briefly(least), unit.show_briefly(most)),
    })
}

fn target(target: Target, unit: Unit) -> String {
    match target {
        Target::Times(ratio) => format!("{ratio}x"),
        Target::AtMost(limit) => unit.show(limit),
        Target::PeerPlus(excess) => format!("+{}", unit.show(excess)),
    }
}
