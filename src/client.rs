//! Talking to a running server, for `import`, `top` and `explain`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use hotlist_http::InputSettings;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;

/// How long a server may be away or busy before a command gives up: enough for a restart.
const PATIENCE: Duration = Duration::from_secs(30);
const REPLY_TIME_MAX: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Server {
    /// The server's address
    #[arg(long, env = "HOTLIST_URL", hide_env_values = true, visible_alias = "server", default_value = "http://127.0.0.1:7480", value_parser = url)]
    url: Url,
    /// An access key, if the server has keys. The variable keeps it out of the list of processes
    #[arg(long, env = "HOTLIST_KEY", hide_env_values = true, value_name = "SECRET")]
    key: Option<String>,
}

fn url(text: &str) -> Result<Url> {
    let url: Url = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }?;
    if !matches!(url.scheme(), "http" | "https") {
        bail!("expected an address such as http://127.0.0.1:7480");
    }
    Ok(url)
}

pub struct Client {
    http: reqwest::blocking::Client,
    server: Server,
}

/// Why a request failed, and whether it may succeed if it is sent again.
struct Failure {
    error: anyhow::Error,
    passing: bool,
}

impl Client {
    pub fn new(server: Server) -> Result<Self> {
        let mut http =
            reqwest::blocking::Client::builder().timeout(REPLY_TIME_MAX).connect_timeout(PATIENCE / 3);
        if matches!(server.url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost")) {
            http = http.no_proxy();
        }
        // A machine with no certificates can still speak plain HTTP, and starts quicker without them.
        if server.url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, server })
    }

    /// A request for `/v1/` and then `path`, whose parts may hold any text.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.server.url.clone();
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().push("v1").extend(path);
        let request = self.http.request(method, url);
        self.server.key.iter().fold(request, |request, key| request.bearer_auth(key.trim()))
    }

    pub fn settings(&self) -> Result<InputSettings> {
        self.send(self.request(Method::GET, &["settings"]))?.json().context("the server is not a hotlist")
    }

    pub fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.attempt(request).map_err(|failure| failure.error)
    }

    /// Sends a request that is safe to repeat, and again while the server is busy or restarting.
    pub fn insist(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let start = Instant::now();
        loop {
            match self.attempt(request()) {
                Err(failure) if failure.passing && start.elapsed() < PATIENCE => {
                    std::thread::sleep(
                        (start.elapsed() / 2).clamp(Duration::from_millis(50), Duration::from_secs(2)),
                    );
                }
                outcome => return outcome.map_err(|failure| failure.error),
            }
        }
    }

    fn attempt(&self, request: RequestBuilder) -> Result<Response, Failure> {
        #[derive(Deserialize)]
        struct Refusal {
            error: hotlist_model::Error,
        }
        let origin = self.server.url.origin().ascii_serialization();
        let response = request.send().map_err(|error| {
            let (passing, error) = (!error.is_builder(), anyhow!(error.without_url()));
            let advice = "start one with `hotlist serve`, or name another with --url";
            Failure {
                error: anyhow!("no server answers at {origin} ({}): {advice}", error.root_cause()),
                passing,
            }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let advice =
            if status == StatusCode::UNAUTHORIZED { " (set HOTLIST_KEY, or pass --key)" } else { "" };
        let error = match response.json::<Refusal>() {
            Ok(Refusal { error }) => anyhow!("{error}{advice}"),
            Err(_) => anyhow!("{origin} answered {status}"),
        };
        Err(Failure { error, passing: matches!(status.as_u16(), 408 | 429 | 502..=504) })
    }
}
