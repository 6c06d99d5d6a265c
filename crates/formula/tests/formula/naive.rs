//! Holds the column evaluator to a tree that is interpreted a row at a time.

use hotlist_formula::BLOCK_ROWS;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Clone, Debug)]
enum Tree {
    Number(f64),
    Kind(Kind),
    Now,
    Call(&'static str, Vec<Tree>),
}

const UNARY: &[&str] = &["-", "not", "log10", "ln", "exp", "sqrt", "abs", "sign", "floor"];
const BINARY: &[&str] =
    &["+", "-", "*", "/", "^", "^", "min", "max", "<", "<=", ">", ">=", "==", "!=", "and", "or"];

impl Tree {
    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Kind(kind) => Kinds::default().name(*kind).to_owned(),
            Self::Now => "now".to_owned(),
            Self::Call(name, operands) => match &operands.iter().map(Self::text).collect::<Vec<_>>()[..] {
                [a, b] if !name.starts_with('m') => format!("({a} {name} {b})"),
                operands => format!("({name}({}))", operands.join(", ")),
            },
        }
    }

    /// `None` where the answer hangs on what the language leaves open: the sign of a zero, and the
    /// root of an infinity.
    fn value(&self, row: &[f64; 3]) -> Option<f64> {
        let (name, operands) = match self {
            Self::Number(number) => return Some(*number),
            Self::Kind(kind) => return Some(row[kind.index()]),
            Self::Now => return Some(NOW),
            Self::Call(name, operands) => (*name, operands),
        };
        let truth = |x: f64| x != 0.0 && !x.is_nan();
        Some(match (name, &operands.iter().map(|tree| tree.value(row)).collect::<Option<Vec<_>>>()?[..]) {
            ("/", [_, 0.0]) | ("^", [0.0, ..0.0] | [f64::NEG_INFINITY, _]) => return None,
            ("-", &[x]) => -x,
            ("not", &[x]) => f64::from(!truth(x)),
            ("log10", [x]) => x.log10(),
            ("ln", [x]) => x.ln(),
            ("exp", [x]) => x.exp(),
            ("sqrt", [x]) => x.sqrt(),
            ("abs", [x]) => x.abs(),
            ("sign", [0.0]) => 0.0,
            ("sign", [x]) => x.signum(),
            ("floor", [x]) => x.floor(),
            ("+", [a, b]) => a + b,
            ("-", [a, b]) => a - b,
            ("*", [a, b]) => a * b,
            ("/", [a, b]) => a / b,
            ("^", &[a, b]) => a.powf(b),
            ("min", &[a, b]) => a.min(b),
            ("max", &[a, b]) => a.max(b),
            ("<", [a, b]) => f64::from(a < b),
            ("<=", [a, b]) => f64::from(a <= b),
            (">", [a, b]) => f64::from(a > b),
            (">=", [a, b]) => f64::from(a >= b),
            ("==", [a, b]) => f64::from(a == b),
            ("!=", [a, b]) => f64::from(a != b),
            ("and", &[a, b]) => f64::from(truth(a) && truth(b)),
            ("or", &[a, b]) => f64::from(truth(a) || truth(b)),
            (_, &[test, a, b]) => [b, a][usize::from(truth(test))],
            other => unreachable!("{other:?}"),
        })
    }
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![
        3 => select(&[0.0, 0.5, 1.0, 2.0, 1.8, 10.0]).prop_map(Tree::Number),
        4 => (0..3u8).prop_map(|kind| Tree::Kind(Kind(kind))),
        1 => Just(Tree::Now),
    ];
    leaf.prop_recursive(5, 40, 2, |inner| {
        let call = |names: &'static [&'static str], count: usize| {
            (select(names), prop::collection::vec(inner.clone(), count))
                .prop_map(|(name, operands)| Tree::Call(name, operands))
        };
        prop_oneof![2 => call(UNARY, 1), 5 => call(BINARY, 2), 1 => call(&["if"], 3)]
    })
}

fn rows() -> impl Strategy<Value = Vec<[f64; 3]>> {
    let value = prop_oneof![(0..4).prop_map(f64::from), (-3..300).prop_map(f64::from), -50.0..50.0];
    prop::collection::vec(prop::array::uniform3(value), 1..12)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn columns_agree_with_rows(a in trees(), b in trees(), rows in rows(), length in 0..=BLOCK_ROWS) {
        let formula = compile(&format!("let a = {}; let unused = like + 1; max(a, {}) - a/4", a.text(), b.text()));
        let formula = formula.unwrap();
        let quarter = Tree::Call("/", vec![a.clone(), Tree::Number(4.0)]);
        let tree = Tree::Call("-", vec![Tree::Call("max", vec![a, b]), quarter]);

        let mut out = vec![0.0; length];
        let load = |i: usize, column: &mut [f64]| {
            let Input::Count(Some(kind), _) = formula.inputs()[i] else { unreachable!() };
            column.iter_mut().zip(rows.iter().cycle()).for_each(|(value, row)| *value = row[kind.index()]);
        };
        formula.run(CLOCK, &mut Registers::default(), load, &mut out);

        for (place, (row, &found)) in rows.iter().zip(&out).enumerate() {
            let same = |other: f64| other.to_bits() == found.to_bits() || other.is_nan() && found.is_nan();
            prop_assert!(out[place..].iter().step_by(rows.len()).all(|&other| same(other)));
            if let Some(expected) = tree.value(row) {
                let close = (found - expected).abs() <= 1e-12 * expected.abs().max(1.0);
                prop_assert!(close || same(expected), "{row:?}: {found} is not {expected}");
            }
        }
    }
}
