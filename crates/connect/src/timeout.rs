//! Timeouts. A server that has died often closes no connection, so every call to one has a limit.

use hotlist_model::Duration;

pub const CONNECT: Duration = Duration::seconds(10);
pub const REPLY: Duration = Duration::seconds(30);

pub async fn within<T, E>(limit: Duration, call: impl Future<Output = Result<T, E>>) -> anyhow::Result<T>
where
    E: Into<anyhow::Error>,
{
    match tokio::time::timeout(limit.into(), call).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => anyhow::bail!("no answer within {limit}"),
    }
}
