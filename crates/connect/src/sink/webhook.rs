//! The `webhook` sink: posts what entered and left a first page, signed as Standard Webhooks.
//!
//! A message is logged before it is sent, and sent until it is taken. So a retry, even from another
//! node, has the same id and body, and none is sent before the one that it follows.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_model::{Error, OwnedId};
use hotlist_node::jobs::Run;
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::settings::TIMER;
use crate::{Connector, Mistake, Names, Settings, Timed, web};

struct Webhook {
    url: Url,
    board: String,
    channel: Option<OwnedId>,
    key: hmac::Key,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["board", "channel", "secret"], TIMER])?;
    let (address, url) = settings.url(web::SCHEMES, |address| Ok(address.expose().clone()))?;
    let board = settings.required("board", |board| names.board(board))?;
    let (channel, key) = (settings.optional("channel", Ok)?, settings.secret("secret", key)?);
    let key = key.ok_or_else(|| settings.blame("secret", "missing"))?;
    Ok(Connector::Timed(address, settings.timer()?, Arc::new(Webhook { url, board, channel, key })))
}

fn key(secret: &str) -> Result<hmac::Key, Error> {
    let bytes =
        BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok().filter(|key| !key.is_empty());
    let expected = "expected `whsec_` and then base64, such as `openssl rand -base64 32` prints";
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes.ok_or_else(|| Error::invalid(expected))?))
}

fn sign(key: &hmac::Key, id: &str, seconds: i64, body: &str) -> String {
    format!("v1,{}", BASE64.encode(hmac::sign(key, format!("{id}.{seconds}.{body}").as_bytes())))
}

#[derive(Default, Serialize, Deserialize)]
struct Told {
    /// The page as the receiver knows it, once it has `unsent`.
    page: Vec<OwnedId>,
    /// The id and body of a message.
    unsent: Option<(String, String)>,
}

impl Timed for Webhook {
    /// Any request might be acted on, so this only opens a connection.
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        web::reach(&self.url).boxed()
    }

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<()>> {
        async {
            let mut told: Told = run.recall();
            let repeated = self.send(run, &mut told).await?;
            self.compose(run, &mut told).await?;
            // A run with nothing to post must still show whether the receiver can be reached.
            if self.send(run, &mut told).await? || repeated { Ok(()) } else { self.check().await }
        }
        .boxed()
    }
}

impl Webhook {
    async fn compose(&self, run: &Run, told: &mut Told) -> Result<()> {
        let first = super::first_page(run.context(), &self.board, self.channel.as_ref()).await?;
        let page: Vec<_> = first.page.items.iter().map(|row| row.item.id.clone()).collect();
        let left: Vec<_> = told.page.iter().filter(|id| !page.contains(id)).collect();
        let entered = first.page.items.iter().filter(|row| !told.page.contains(&row.item.id));
        let entered: Vec<_> = entered
            .map(|row| {
                let (rank, score, item) = (row.rank, row.score, &row.item);
                json!({ "id": item.id, "rank": rank, "score": score, "title": item.title, "channels": item.channels })
            })
            .collect();
        if entered.is_empty() && left.is_empty() {
            return Ok(());
        }
        let data = json!({ "board": self.board, "channel": self.channel, "entered": entered, "left": left });
        let body = json!({ "type": "board.changed", "timestamp": first.page.as_of, "data": data });
        *told = Told { page, unsent: Some((format!("msg_{:032x}", fastrand::u128(..)), body.to_string())) };
        run.remember(told);
        Ok(())
    }

    /// Posts the unsent message, and says whether there was one.
    async fn send(&self, run: &Run, told: &mut Told) -> Result<bool> {
        let Some((id, body)) = told.unsent.take() else { return Ok(false) };
        run.confirm().await?;
        let seconds = run.context().now().0 / 1000;
        let request = (web::client().await?.post(self.url.clone()))
            .header("content-type", "application/json")
            .header("webhook-id", &id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", sign(&self.key, &id, seconds, &body));
        web::send(request.body(body)).await?;
        run.remember(told);
        run.count(1, 0);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example that the libraries of Standard Webhooks are tested with.
    #[test]
    fn the_signature_is_that_of_the_standard() {
        let key = key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signature = sign(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
