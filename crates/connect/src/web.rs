//! Calls over HTTP.

use anyhow::{Context, Result, bail};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, RequestBuilder, Response};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use url::Url;

use crate::timeout::{CONNECT, REPLY, within};

pub const SCHEMES: &[&str] = &["http", "https"];

/// One client for all connectors, made when first needed, since it reads the system's certificates.
pub async fn client() -> Result<&'static Client> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    let build = || {
        // reqwest panics unless the program has chosen its cryptography.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with no extra tools"
        )]
        rustls::crypto::ring::default_provider().install_default().ok();
        let client = Client::builder().user_agent(concat!("hotlist/", env!("CARGO_PKG_VERSION")));
        // A redirect would turn a POST into a GET that succeeds, or hand the body to another host.
        client
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT.into())
            .timeout(REPLY.into())
    };
    Ok(CLIENT.get_or_try_init(async || build().build()).await?)
}

/// Sends a request that must succeed. No error names the URL, whose path can be a secret.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    let status = response.status();
    if !status.is_success() {
        let start = response.chunk().await.ok().flatten().unwrap_or_default();
        bail!("the answer was {status}: {}", String::from_utf8_lossy(&start[..start.len().min(300)]));
    }
    Ok(response)
}

/// Opens a connection to the host of `url`, or to the proxy that the client would use, and sends nothing.
pub async fn reach(url: &Url) -> Result<()> {
    let proxy = Matcher::from_env().intercept(&url.origin().ascii_serialization().parse()?);
    let url = proxy.map_or(Ok(url.clone()), |proxy| proxy.uri().to_string().parse())?;
    let (host, port) = url.host().zip(url.port_or_known_default()).context("no host")?;
    within(CONNECT, TcpStream::connect(format!("{host}:{port}"))).await.map(drop)
}
