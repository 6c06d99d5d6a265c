//! HTTP/1.1, as far as hotlist's replies need it.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::Socket;

pub fn request(method: &str, path: &str, content_type: &str, body: &[u8]) -> Vec<u8> {
    let content = match body.len() {
        0 => String::new(),
        length => format!("Content-Type: {content_type}\r\nContent-Length: {length}\r\n"),
    };
    [format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n{content}\r\n").as_bytes(), body].concat()
}

pub fn post_json(path: &str, body: &str) -> Vec<u8> {
    request("POST", path, "application/json", body.as_bytes())
}

/// The same request with an `Idempotency-Key`.
pub fn with_idempotency_key(request: &[u8], key: &str) -> Vec<u8> {
    let (line, rest) = request.split_at(memchr::memchr(b'\n', request).map_or(0, |end| end + 1));
    [line, format!("Idempotency-Key: {key}\r\n").as_bytes(), rest].concat()
}

pub type Coding = fn(&[u8]) -> std::io::Result<Vec<u8>>;

/// Compresses the body of a request with the coding of this `name`.
pub fn compress(request: &mut Vec<u8>, name: &str, coding: Coding) -> Result<()> {
    let (head, rest) = str::from_utf8(request)?.split_once("Content-Length: ").context("it has no body")?;
    let body = coding(rest.split_once("\r\n\r\n").unwrap_or_default().1.as_bytes())?;
    let head = format!("{head}Content-Encoding: {name}\r\nContent-Length: {}\r\n\r\n", body.len());
    *request = [head.into(), body].concat();
    Ok(())
}

/// Text as it may stand in a path or a query.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The body of a reply, once all of it has come. Any status but 2xx is an error.
pub fn body(reply: &[u8]) -> Result<Option<&[u8]>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = head.parse(reply)? else { return Ok(None) };
    let status = head.code.unwrap_or_default();
    let length = match head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length")) {
        Some(header) => str::from_utf8(header.value)?.parse()?,
        None if status == 204 => 0,
        None => anyhow::bail!("a reply of status {status} with no Content-Length"),
    };
    let Some(body) = reply.get(start..start + length) else { return Ok(None) };
    ensure!(status / 100 == 2, "status {status}: {}", String::from_utf8_lossy(body));
    Ok(Some(body))
}

pub fn is_whole(reply: &[u8]) -> Result<bool> {
    Ok(body(reply)?.is_some())
}

pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(body).with_context(|| format!("the reply {:.300}", String::from_utf8_lossy(body)))
}

pub struct Client(Socket);

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        Socket::connect(address).map(Self)
    }

    /// The body of the reply to a request.
    pub fn send(&mut self, request: &[u8]) -> Result<&[u8]> {
        let line = request.split(|&byte| byte == b'\r').next().unwrap_or_default();
        let reply = self.0.exchange(request, is_whole);
        let reply = reply.with_context(|| format!("{:.200}", String::from_utf8_lossy(line)))?;
        Ok(body(reply)?.unwrap_or_default())
    }

    pub fn get_bytes(&mut self, path: &str) -> Result<&[u8]> {
        self.send(&request("GET", path, "", &[]))
    }

    pub fn get<'a, T: Deserialize<'a>>(&'a mut self, path: &str) -> Result<T> {
        parse(self.get_bytes(path)?)
    }

    pub fn post(&mut self, path: &str, body: &Value) -> Result<&[u8]> {
        self.send(&post_json(path, &body.to_string()))
    }

    pub fn put(&mut self, path: &str, body: &Value) -> Result<&[u8]> {
        self.send(&request("PUT", path, "application/json", body.to_string().as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_whole_at_its_last_byte() {
        let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";
        assert!((0..reply.len()).all(|end| !is_whole(&reply[..end]).unwrap()));
        assert_eq!(body(reply).unwrap(), Some(&b"{}"[..]));
    }

    #[test]
    fn a_refusal_is_never_counted_as_work_done() {
        let error = is_whole(b"HTTP/1.1 429 Too Many\r\nContent-Length: 4\r\n\r\nbusy").unwrap_err();
        assert_eq!(error.to_string(), "status 429: busy");
    }
}
