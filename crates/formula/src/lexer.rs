//! Cuts a formula into tokens, and words the errors that point at one.

use std::fmt::Display;

use hotlist_model::{Code, Duration, Error};

/// The longer come first.
const SYMBOLS: [&str; 19] =
    ["<=", ">=", "==", "!=", "<", ">", "=", "+", "-", "*", "/", "^", "(", ")", "[", "]", ",", ";", "."];

/// Operators of other languages, and ours for them.
const FOREIGN: [(&str, &str); 5] = [("**", "^"), ("&&", "and"), ("||", "or"), ("<>", "!="), ("!", "not")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// A number, or a duration in seconds.
    Number(f64),
    Name,
    /// Its text includes the quotes.
    Quoted,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    /// Its first byte in the formula.
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn unquoted(&self) -> &'a str {
        if self.class == Class::Quoted { &self.text[1..self.text.len() - 1] } else { self.text }
    }

    /// Says that it stands where `expected` should.
    pub fn unexpected(&self, expected: impl Display) -> String {
        match self.class {
            Class::End => format!("expected {expected}, found the end of the formula"),
            _ => Error::expected(expected, self.unquoted()).message,
        }
    }
}

/// An error at byte `offset` of `formula`. Lines and columns count from 1, in characters.
pub fn error_at(formula: &str, offset: usize, message: impl Display) -> Error {
    let before = &formula[..offset];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    Code::InvalidFormula.error(format_args!("line {line}, column {column}: {message}"))
}

pub fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The tokens of `formula`. The last is [`Class::End`], placed just after the one before it.
pub fn tokens(formula: &str) -> Result<Vec<Token<'_>>, Error> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut rest = formula.trim_start();
    while let Some(first) = rest.chars().next() {
        if first == '#' {
            rest = rest.trim_start_matches(|c| c != '\n').trim_start();
            continue;
        }
        let start = formula.len() - rest.len();
        let (class, length) = token(rest, first).map_err(|message| error_at(formula, start, message))?;
        tokens.push(Token { class, text: &rest[..length], start });
        rest = rest[length..].trim_start();
    }
    tokens.push(Token { class: Class::End, text: "", start: tokens.last().map_or(0, Token::end) });
    Ok(tokens)
}

/// The class and length of the token that `rest` starts with.
fn token(rest: &str, first: char) -> Result<(Class, usize), String> {
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        return number(rest);
    }
    if starts_name(first) {
        return Ok((Class::Name, run(rest, continues_name)));
    }
    if matches!(first, '"' | '\'') {
        let inside = rest[1..].find(first).ok_or_else(|| format!("this {first} is never closed"))?;
        return Ok((Class::Quoted, inside + 2));
    }
    let ours = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)).map_or(0, |symbol| symbol.len());
    match FOREIGN.iter().find(|(foreign, _)| foreign.len() > ours && rest.starts_with(foreign)) {
        Some((foreign, ours)) => Err(format!("expected {ours:?}, found {foreign:?}")),
        None if ours > 0 => Ok((Class::Symbol, ours)),
        None => Err(Error::expected("a number, a name or an operator", &first.to_string()).message),
    }
}

fn number(rest: &str) -> Result<(Class, usize), String> {
    let mut length = run(rest, |c| c == '.' || continues_name(c));
    if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
        length += 1 + run(&rest[length + 1..], continues_name);
    }
    let text = &rest[..length];
    match text.parse().or_else(|_| text.parse().map(Duration::as_seconds)) {
        Ok(value) if f64::is_finite(value) => Ok((Class::Number(value), length)),
        _ => Err(Error::expected("a number, or a duration such as 250ms, 10s, 5m, 6h or 5d", text).message),
    }
}

/// The length of the start of `text` that is all `wanted`.
fn run(text: &str, wanted: impl Fn(char) -> bool) -> usize {
    text.find(|c| !wanted(c)).unwrap_or(text.len())
}
