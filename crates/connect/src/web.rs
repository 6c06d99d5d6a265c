//! Calls over HTTP.

use anyhow::{Result, bail};
use reqwest::{Client, RequestBuilder, Response};
use tokio::sync::OnceCell;

use crate::patience::{CONNECT, REPLY};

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
