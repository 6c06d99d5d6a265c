//! A blocking HTTP client for tests.

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::PATIENCE;

/// Talks to one server. Like all of reqwest's blocking side, it may not be used in async code.
#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Client {
    /// A client of the server at `url`, such as `http://127.0.0.1:7480`.
    pub fn new(url: impl Into<String>) -> Self {
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with no extra tools"
        )]
        rustls::crypto::ring::default_provider().install_default().ok();
        // Loading the system's certificates would take longer than most tests.
        let http = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().timeout(PATIENCE);
        Self { http: http.build().unwrap(), url: url.into(), headers: Vec::new() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A client that also sends this header.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    /// A request to finish by hand. [`Reply::of`] sends it.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.http.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::of(self.request("GET", path)).unwrap()
    }

    pub fn delete(&self, path: &str) -> Reply {
        Reply::of(self.request("DELETE", path)).unwrap()
    }

    pub fn post(&self, path: &str, json: Value) -> Reply {
        Reply::of(self.request("POST", path).json(&json)).unwrap()
    }

    pub fn put(&self, path: &str, json: Value) -> Reply {
        Reply::of(self.request("PUT", path).json(&json)).unwrap()
    }

    pub fn patch(&self, path: &str, json: Value) -> Reply {
        Reply::of(self.request("PATCH", path).json(&json)).unwrap()
    }

    pub fn post_bytes(&self, path: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
        Reply::of(self.request("POST", path).header("content-type", content_type).body(body.into())).unwrap()
    }
}

impl Reply {
    /// Sends a request to a server that may be gone.
    pub fn of(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text()?;
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The JSON of a reply that must be a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "status {}: {}", self.status, self.text);
        self.json
    }
}
