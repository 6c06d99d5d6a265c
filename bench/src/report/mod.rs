//! The figures of a run, and how they stand against their targets.

mod chart;
mod table;

use std::collections::BTreeMap;

use parking_lot::Mutex;

pub use self::chart::chart;
pub use self::table::table;
use crate::rows::{self, Row, Target};
use crate::workload::Shape;

/// Lines by their row's place in the table, so that one row's shapes stand together.
#[derive(Default)]
pub struct Results(Mutex<BTreeMap<(Option<usize>, Shape), Line>>);

/// One row under one shape, with a figure for each run.
pub struct Line {
    pub row: &'static Row,
    pub shape: Shape,
    pub ours: Vec<f64>,
    pub peer: Vec<f64>,
    pub remark: String,
    pub failed: bool,
}

impl Results {
    pub fn update(&self, row: &'static Row, shape: Shape, change: impl FnOnce(&mut Line)) {
        change(self.0.lock().entry((place(row), shape)).or_insert_with(|| Line::new(row, shape)));
    }

    pub fn latest(&self, row: &Row, shape: Shape) -> Option<f64> {
        self.0.lock().get(&(place(row), shape))?.ours.last().copied()
    }

    pub fn into_lines(self) -> Vec<Line> {
        self.0.into_inner().into_values().collect()
    }
}

fn place(row: &Row) -> Option<usize> {
    rows::all().position(|other| other.name == row.name)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Failed,
    Missed,
    ShortOfGoal,
    Met,
    /// There is no target, or no figure to hold to it.
    Unjudged,
}

impl Line {
    fn new(row: &'static Row, shape: Shape) -> Self {
        Self { row, shape, ours: Vec::new(), peer: Vec::new(), remark: String::new(), failed: false }
    }

    fn name(&self) -> String {
        match self.shape {
            Shape::Standard => self.row.name.to_owned(),
            shape => format!("{} ({shape})", self.row.name),
        }
    }

    /// How many times better than the peer's our median is.
    fn ratio(&self) -> Option<f64> {
        let (ours, peer) = (median(&self.ours)?, median(&self.peer)?);
        (!self.failed).then_some(if self.row.unit.is_rate() { ours / peer } else { peer / ours })
    }

    fn reaches(&self, target: Option<Target>) -> Option<bool> {
        Some(match target? {
            Target::Times(ratio) => self.ratio()? >= ratio,
            Target::AtMost(limit) => median(&self.ours)? <= limit,
            Target::PeerPlus(excess) => median(&self.ours)? <= median(&self.peer)? + excess,
        })
    }

    fn verdict(&self) -> Verdict {
        match (self.reaches(self.row.must), self.reaches(self.row.goal)) {
            _ if self.failed => Verdict::Failed,
            (Some(false), _) => Verdict::Missed,
            (_, Some(false)) => Verdict::ShortOfGoal,
            (None, None) => Verdict::Unjudged,
            _ => Verdict::Met,
        }
    }
}

fn median(figures: &[f64]) -> Option<f64> {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// A number to three significant digits, less any zeros at the end of its fraction.
pub fn round(number: f64) -> String {
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::Unit;

    static RATE: Row = Row::new("rate", "Work", Unit::PerSecond("events"))
        .beside("Peer")
        .must(Target::Times(2.0))
        .goal(Target::Times(5.0));
    static STALL: Row = Row::new("stall", "Work", Unit::Seconds).must(Target::PeerPlus(0.1));

    fn line(row: &'static Row, ours: &[f64], peer: &[f64]) -> Line {
        Line { ours: ours.into(), peer: peer.into(), ..Line::new(row, Shape::Standard) }
    }

    #[test]
    fn medians_are_held_to_the_targets() {
        assert_eq!(line(&RATE, &[1.0, 1.9, 99.0], &[1.0]).verdict(), Verdict::Missed);
        assert_eq!(line(&RATE, &[1.0, 3.0], &[1.0]).verdict(), Verdict::ShortOfGoal);
        assert_eq!(line(&RATE, &[5.0], &[1.0]).verdict(), Verdict::Met);
        assert_eq!(line(&RATE, &[5.0], &[]).verdict(), Verdict::Unjudged);
        assert_eq!(line(&STALL, &[0.105], &[0.01]).verdict(), Verdict::Met);
        assert_eq!(line(&STALL, &[0.115], &[0.01]).verdict(), Verdict::Missed);
    }

    #[test]
    fn the_table_shows_spread_and_ratio_but_no_figure_of_a_failed_row() {
        let good = || line(&RATE, &[18e6, 20e6, 25.04e6], &[8e6]);
        let table = table(&[good(), Line { failed: true, ..good() }]);
        let lines: Vec<_> = table.lines().skip(2).collect();
        assert_eq!(
            lines,
            [
                "| rate | Work | 20 M events/s (18 M to 25 M) | Peer: 8 M events/s | 2.5x | 2x | 5x | short of goal |  |",
                "| rate | Work |  |  |  | 2x | 5x | **FAILED** |  |",
            ]
        );
    }
}
