//! The formula language, through its public interface.

mod errors;
mod language;
mod naive;
mod presets;

use std::collections::BTreeMap;

use hotlist_formula::{Clock, Formula, Input, Registers, Scope, Span};
use hotlist_model::{Counting, Duration, Kind, Kinds, Limits, Result, Timestamp};

/// 2027-01-02 at noon, in UTC.
const CLOCK: Clock = Clock { now: Timestamp(1_798_891_200_000), midnight: Timestamp(1_798_848_000_000) };
const NOW: f64 = 1_798_891_200.0;

fn compile_with(text: &str, params: &BTreeMap<String, f64>, limits: &Limits) -> Result<Formula> {
    let mut kinds = Kinds::default();
    kinds.declare("转发", Counting::Every)?;
    Formula::compile(text, &Scope { kinds: &kinds, params, zone: None, limits })
}

fn compile(text: &str) -> Result<Formula> {
    compile_with(text, &[("gravity".to_owned(), 1.8), ("span".to_owned(), 7200.0)].into(), &Limits::default())
}

/// An item: the inputs that are not 0.
type Item = [(Input, f64)];

fn read(item: &Item, input: &Input) -> f64 {
    item.iter().find(|(known, _)| known == input).map_or(0.0, |(_, value)| *value)
}

fn score(formula: &Formula, item: &Item) -> f64 {
    let mut out = [0.0];
    let load = |i: usize, column: &mut [f64]| column.fill(read(item, &formula.inputs()[i]));
    formula.run(CLOCK, &mut Registers::default(), load, &mut out);
    out[0]
}

fn count(kind: Kind) -> Input {
    Input::Count(Some(kind), Span::Lifetime)
}

fn window(kind: Option<Kind>, hours: i64) -> Input {
    Input::Count(kind, Span::Window(Duration::hours(hours)))
}
