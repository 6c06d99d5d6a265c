use hotlist_formula::free_names;
use hotlist_model::Code;
use proptest::prelude::*;

use super::*;

/// Pairs of lines: a formula, with `\n` for a new line, and its error.
const CASES: &str = r#"
like +
line 1, column 7: expected a number, a name or "(", found the end of the formula
like view
line 1, column 6: expected an operator or the end of the formula, found "view"
let 分 = 1;\n分 + (like
line 2, column 10: expected ")", found the end of the formula
2 * likes
line 1, column 5: expected a built-in name, a kind or a param (view, like, dislike, comment, favorite, 转发, events, gravity, span), found "likes". Did you mean "like"?
log(like)
line 1, column 1: expected a function (log10, ln, exp, sqrt, abs, sign, floor, min, max, if, decayed, last, date), found "log". Did you mean "log10"?
sqrt like
line 1, column 6: expected "(" after sqrt, found "like"
age[1h]
line 1, column 1: expected a kind (view, like, dislike, comment, favorite, 转发, events), found "age"
like[32d]
line 1, column 6: expected "today" or a fixed window of 1m to 31d, found "32d"
like[age]
line 1, column 6: expected "today" or a fixed window of 1m to 31d, found "age"
decayed(like, 59s)
line 1, column 15: expected a fixed half-life of at least 1m, found "59s"
decayed(like)
line 1, column 13: expected "," and a half-life such as 6h, found ")"
if(like, 1)
line 1, column 11: expected "," and the value for when the test is false, found ")"
age < 1w
line 1, column 7: expected a number, or a duration such as 250ms, 10s, 5m, 6h or 5d, found "1w"
1 < like < 5
line 1, column 10: comparisons do not chain: join them with "and"
like = 5
line 1, column 6: expected an operator or the end of the formula, found "=". To compare, write "=="
like && view
line 1, column 6: expected "and", found "&&"
like % 2
line 1, column 6: expected a number, a name or an operator, found "%"
let age = 1; age
line 1, column 5: expected a new name, found "age"
date("2020
line 1, column 6: this " is never closed
attr + 1
line 1, column 6: expected an attribute such as attr.price or attr."30-day sales", found "+"
"#;

#[test]
fn an_error_gives_the_spot_and_what_was_expected() {
    let lines: Vec<_> = CASES.trim().lines().collect();
    for [text, message] in lines.as_chunks().0 {
        assert_eq!(compile(&text.replace("\\n", "\n")).unwrap_err(), Code::InvalidFormula.error(message));
    }
}

#[test]
fn a_param_cannot_hide_a_kind() {
    let error = compile_with("like", &[("like".to_owned(), 3.0)].into(), &Limits::default()).unwrap_err();
    assert_eq!(error.message, "line 1, column 1: \"like\" is both a kind and a param: rename the param");
}

proptest! {
    #[test]
    fn any_text_compiles_or_is_refused_with_a_place(
        text in r#"(like|let|attr|last|date|if|today|not|1h|1e|[-+^=<;,.()\[\]"'# \n1é]){0,12}"#,
    ) {
        free_names(&text);
        match compile(&text) {
            Ok(formula) => _ = score(&formula, &[]),
            Err(error) => prop_assert!(error.message.starts_with("line "), "{error}"),
        }
    }
}
