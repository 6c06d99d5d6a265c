//! Who may do what.
//!
//! With keys, each request needs one of a large enough scope. With none, the server is for this
//! machine alone, and must also not be usable by a web page that someone here happens to open.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, HeaderName, Method, Request, header};
use hotlist_model::{Code, Error, Result};
use serde::Deserialize;
use subtle::ConstantTimeEq;

/// Each scope holds those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Read,
    Write,
    Admin,
}

impl Scope {
    /// The scope that a request needs, if it needs a key at all. Whatever is not listed needs the most.
    pub(crate) fn needed(method: &Method, path: &str) -> Option<Self> {
        let mut segments = path.split('/').skip(1);
        let segments: [_; 4] = std::array::from_fn(|_| segments.next().unwrap_or_default());
        let reads = matches!(*method, Method::GET | Method::HEAD);
        match segments {
            ["" | "console" | "healthz" | "readyz", ..] if reads => None,
            _ if reads => Some(Self::Read),
            ["v1", "preview", ..] => Some(Self::Read),
            ["v1", "items" | "events" | "blocklists", ..] => Some(Self::Write),
            ["v1", "queues", _, "messages" | "lease" | "ack" | "nack" | "extend" | "batches"] => {
                Some(Self::Write)
            }
            _ => Some(Self::Admin),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["read", "write", "admin"][self as usize]
    }
}

/// A `[keys.NAME]` table. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    secret: Secret,
    scope: Scope,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Secret(String);

/// It takes any value, since serde's own error for the wrong type would quote it.
impl TryFrom<serde_json::Value> for Secret {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let text = value
            .as_str()
            .filter(|text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()));
        text.map(|text| Self(text.to_owned()))
            .ok_or("expected a secret in quotes, of printable ASCII with no spaces")
    }
}

#[derive(Clone, Default, Deserialize)]
pub struct Keys(BTreeMap<String, Key>);

impl Keys {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Refuses to serve beyond loopback with no keys.
    pub fn check_address(&self, address: SocketAddr) -> Result<()> {
        if self.is_empty() && !address.ip().to_canonical().is_loopback() {
            return Err(Error::invalid(format!(
                "{address} can be reached from other machines, and no keys are configured: \
                 add a [keys.NAME] table with a secret and a scope, or listen on 127.0.0.1"
            )));
        }
        Ok(())
    }

    pub(crate) fn admit<Body>(&self, request: &Request<Body>) -> Result<()> {
        let header =
            |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        if self.is_empty() {
            return check_local(header(header::HOST), header(header::ORIGIN));
        }
        let Some(needed) = Scope::needed(request.method(), request.uri().path()) else { return Ok(()) };
        match self.scope(request.headers())? {
            scope if scope < needed => Err(Code::Forbidden.error(format_args!(
                "this needs the scope {}, and the key has {}",
                needed.name(),
                scope.name()
            ))),
            _ => Ok(()),
        }
    }

    /// The scope of a request's key. With no keys configured, every request may do everything.
    pub(crate) fn scope(&self, headers: &HeaderMap) -> Result<Scope> {
        if self.is_empty() {
            return Ok(Scope::Admin);
        }
        let credentials =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, secret)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(
                Code::Unauthorized.error("this server needs a key: send `Authorization: Bearer SECRET`")
            );
        };
        // Every key is compared, in a time that depends on no more than the lengths.
        let matching =
            self.0.values().filter(|key| key.secret.0.as_bytes().ct_eq(secret.trim().as_bytes()).into());
        matching.map(|key| key.scope).max().ok_or_else(|| Code::Unauthorized.error("this key is not known"))
    }
}

/// A foreign `Host` is a page whose name was pointed at this machine. A foreign `Origin` is any
/// other page, even one on another port here.
fn check_local(host: Option<&str>, origin: Option<&str>) -> Result<()> {
    let refuse = |header, value| {
        Err(Code::Forbidden.error(format_args!(
            "{header} {value:?} is foreign; with no keys configured, this server answers only to localhost"
        )))
    };
    match (host, origin) {
        (Some(host), _) if !is_loopback(host) => refuse("Host", host),
        (_, Some(origin)) if host.is_none() || origin.strip_prefix("http://") != host => {
            refuse("Origin", origin)
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name).trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}
