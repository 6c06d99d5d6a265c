//! The operands of a formula: numbers, names, counts and calls.

use hotlist_model::limits::{HISTORY, WINDOW_MIN};
use hotlist_model::{Duration, Error, Kind, Result, Timestamp, Zone};

use super::Parser;
use crate::graph::{Node, NodeId};
use crate::input::{Input, Span};
use crate::lexer::{Class, Token};
use crate::names::{FUNCTIONS, KEYWORDS, VALUES, suggest};
use crate::operator::{Binary, Unary};

impl<'a> Parser<'a> {
    pub(super) fn atom(&mut self) -> Result<NodeId> {
        let token = self.peek();
        match token.class {
            Class::Number(value) => {
                self.next += 1;
                Ok(self.graph.constant(value))
            }
            Class::Symbol if self.eat("(") => {
                let inside = self.nested(Self::or)?;
                self.expect(")").map(|()| inside)
            }
            Class::Name if token.text == "attr" || !KEYWORDS.contains(&token.text) => {
                self.next += 1;
                let called = self.eat("(");
                let node = if called { self.call(token)? } else { self.name(token)? };
                if !called || matches!(token.text, "decayed" | "last") {
                    self.terms.push((self.since(token), node));
                }
                Ok(node)
            }
            _ => Err(self.unexpected("a number, a name or \"(\"")),
        }
    }

    fn name(&mut self, token: Token<'a>) -> Result<NodeId> {
        if self.eat("[") {
            let kind = self.kind(token)?;
            let span = if self.eat("today") { Span::Today } else { self.window()? };
            self.expect("]")?;
            return Ok(self.graph.input(Input::Count(kind, span)));
        }
        if let Some(&node) = self.bound.get(token.text) {
            return Ok(node);
        }
        let input = match token.text {
            "now" => return Ok(self.graph.add(Node::Now)),
            "age" => {
                let (now, published) = (self.graph.add(Node::Now), self.graph.input(Input::Published));
                return Ok(self.graph.binary(Binary::Subtract, now, published));
            }
            "published_today" => {
                let (midnight, published) =
                    (self.graph.add(Node::Midnight), self.graph.input(Input::Published));
                return Ok(self.graph.binary(Binary::AtLeast, published, midnight));
            }
            "published" => Input::Published,
            "featured" => Input::Featured,
            "events" => Input::Count(None, Span::Lifetime),
            "attr" => self.attribute()?,
            name => match (self.scope.params.get(name), self.scope.kinds.find(name)) {
                (Some(&value), None) => return Ok(self.graph.constant(value)),
                (None, Some(kind)) => Input::Count(Some(kind), Span::Lifetime),
                (None, None) => return Err(self.unknown_name(token)),
                (Some(_), Some(_)) => {
                    let message = format!("{name:?} is both a kind and a param: rename the param");
                    return Err(self.error(token, message));
                }
            },
        };
        Ok(self.graph.input(input))
    }

    fn attribute(&mut self) -> Result<Input> {
        if !self.eat(".") || !matches!(self.peek().class, Class::Name | Class::Quoted) {
            return Err(self.unexpected("an attribute such as attr.price or attr.\"30-day sales\""));
        }
        let name = self.peek().unquoted();
        self.next += 1;
        Ok(Input::Attr(name.to_owned()))
    }

    /// The rest of a call, after its opening bracket.
    fn call(&mut self, name: Token<'a>) -> Result<NodeId> {
        let node = match name.text {
            "log10" => self.function(Unary::Log10),
            "ln" => self.function(Unary::Ln),
            "exp" => self.function(Unary::Exp),
            "sqrt" => self.function(Unary::Sqrt),
            "abs" => self.function(Unary::Abs),
            "sign" => self.function(Unary::Sign),
            "floor" => self.function(Unary::Floor),
            "min" => self.extreme(Binary::Min),
            "max" => self.extreme(Binary::Max),
            "if" => self.choice(),
            "decayed" => self.decayed(),
            "last" => self.kind_argument().map(|kind| self.graph.input(Input::Last(kind))),
            "date" => self.date(),
            _ => Err(self.unknown(name, "a function", &FUNCTIONS, &[])),
        }?;
        self.expect(")").map(|()| node)
    }

    fn function(&mut self, operator: Unary) -> Result<NodeId> {
        self.nested(Self::or).map(|argument| self.graph.unary(operator, argument))
    }

    fn extreme(&mut self, operator: Binary) -> Result<NodeId> {
        let mut extreme = self.nested(Self::or)?;
        loop {
            let next = self.next_argument("a second value")?;
            extreme = self.graph.binary(operator, extreme, next);
            if self.peek().text != "," {
                return Ok(extreme);
            }
        }
    }

    fn choice(&mut self) -> Result<NodeId> {
        let test = self.nested(Self::or)?;
        let then = self.next_argument("the value for when the test is true")?;
        let otherwise = self.next_argument("the value for when the test is false")?;
        Ok(self.graph.choice(test, then, otherwise))
    }

    fn decayed(&mut self) -> Result<NodeId> {
        let kind = self.kind_argument()?;
        self.comma("a half-life such as 6h")?;
        let half_life =
            self.duration(&format!("a fixed half-life of at least {WINDOW_MIN}"), Duration(i64::MAX))?;
        Ok(self.graph.input(Input::Count(kind, Span::Decayed(half_life))))
    }

    fn window(&mut self) -> Result<Span> {
        self.duration(&format!("\"today\" or a fixed window of {WINDOW_MIN} to {HISTORY}"), HISTORY)
            .map(Span::Window)
    }

    /// An expression that is the same for all items, so a window may be a param.
    fn duration(&mut self, expected: &str, longest: Duration) -> Result<Duration> {
        let start = self.peek();
        let node = self.nested(Self::or)?;
        let seconds = self.graph.value(node).filter(|seconds| seconds.is_finite());
        let duration = seconds.map(|seconds| Duration((seconds * 1000.0).round() as i64));
        duration
            .filter(|duration| (WINDOW_MIN..=longest).contains(duration))
            .ok_or_else(|| self.error(start, Error::expected(expected, self.since(start))))
    }

    fn date(&mut self) -> Result<NodeId> {
        let token = self.peek();
        if token.class != Class::Quoted {
            return Err(self.unexpected("a date in quotes, such as \"2020-01-01\""));
        }
        self.next += 1;
        let time = Timestamp::parse(token.unquoted(), self.scope.zone.or(Some(&Zone::default())));
        time.map(|time| self.graph.constant(time.seconds())).map_err(|error| self.error(token, error))
    }

    fn next_argument(&mut self, what: &str) -> Result<NodeId> {
        self.comma(what)?;
        self.nested(Self::or)
    }

    fn comma(&mut self, what: &str) -> Result<()> {
        if self.eat(",") { Ok(()) } else { Err(self.unexpected(format_args!("\",\" and {what}"))) }
    }

    fn kind_argument(&mut self) -> Result<Option<Kind>> {
        self.kind(self.peek()).inspect(|_| self.next += 1)
    }

    fn kind(&self, token: Token) -> Result<Option<Kind>> {
        match self.scope.kinds.find(token.text) {
            None if token.text != "events" => Err(self.unknown(token, "a kind", &self.countable(), &[])),
            kind => Ok(kind),
        }
    }

    fn countable(&self) -> Vec<&str> {
        let kinds = self.scope.kinds;
        kinds.iter().map(|kind| kinds.name(kind)).chain(["events"]).collect()
    }

    fn unknown_name(&self, token: Token) -> Error {
        if FUNCTIONS.contains(&token.text) {
            return self.unexpected(format_args!("\"(\" after {}", token.text));
        }
        let mut listed = self.countable();
        listed.extend(self.scope.params.keys().map(String::as_str));
        let mut others: Vec<_> = self.bound.keys().copied().chain(VALUES).collect();
        others.sort_unstable();
        self.unknown(token, "a built-in name, a kind or a param", &listed, &others)
    }

    fn unknown(&self, token: Token, what: &str, listed: &[&str], others: &[&str]) -> Error {
        let message = token.unexpected(format_args!("{what} ({})", listed.join(", ")));
        self.error(token, message + &suggest(token.text, listed.iter().chain(others).copied()))
    }
}
