//! What is particular to PostgreSQL: finding the primary, and bounding every wait.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hotlist_model::{Code, Error, Result};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection, Row};
use tokio::time::timeout;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Longer than the server's own limits below, so that it only ends calls on a dead network.
pub const CALL_TIME_MAX: Duration = Duration::from_secs(10);

/// A connection that has lain idle is replaced if it does not answer within this.
pub const WAKE_TIME_MAX: Duration = Duration::from_secs(2);

/// Settings go with each transaction, since PgBouncer keeps none between them. A node that freezes
/// while it holds the head holds up every other, until the idle timeout throws it out.
pub const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;
    SET LOCAL statement_timeout = '8s';
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

pub const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = '5min'";

/// The database's clock, in milliseconds.
pub const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// The servers of a URL, of which one is the primary.
pub struct Hosts {
    options: Vec<PgConnectOptions>,
    current: AtomicUsize,
}

impl Hosts {
    /// sqlx reads one host per URL, so a list of hosts is made into a list of URLs.
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest =
            rest.ok_or_else(|| Error::invalid("expected a URL such as postgres://user@host/database"))?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let options = hosts.split(',').map(|host| {
            crate::url::postgres_options(
                &format!("postgres://{user}{host}{path}").parse().map_err(Error::invalid)?,
            )
        });
        Ok(Self { options: options.collect::<Result<_>>()?, current: AtomicUsize::new(0) })
    }

    pub fn current(&self) -> usize {
        self.current.load(Ordering::Relaxed)
    }

    pub async fn connect(&self) -> Result<(PgConnection, usize)> {
        self.try_each().await.map_err(|failure| failure.error)
    }

    /// Returns once the primary takes a connection, or refuses one for a reason that will not pass.
    pub async fn wait(&self) {
        let mut reported = None;
        while let Err(Failure { error, is_lasting: false }) = self.try_each().await {
            if reported.as_ref() != Some(&error) {
                tracing::warn!(%error, "waiting for the database");
            }
            reported = Some(error);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Tries each host once, starting from the last that was the primary.
    async fn try_each(&self) -> Result<(PgConnection, usize), Failure> {
        let (mut failures, mut is_lasting) = (Vec::new(), false);
        for (host, options) in
            self.options.iter().enumerate().cycle().skip(self.current()).take(self.options.len())
        {
            let failure = match timeout(CONNECT_TIME_MAX, connect_if_primary(options)).await {
                Ok(Ok(Some(connection))) => {
                    self.current.store(host, Ordering::Relaxed);
                    return Ok((connection, host));
                }
                Ok(Ok(None)) => "it is a standby".into(),
                Ok(Err(error)) => {
                    is_lasting |= is_misconfiguration(&error);
                    error.to_string()
                }
                Err(_) => format!("no answer in {CONNECT_TIME_MAX:?}"),
            };
            failures.push(format!("{}:{}: {failure}", options.get_host(), options.get_port()));
        }
        let message = format!("cannot connect to PostgreSQL at {}", failures.join("; "));
        Err(Failure { error: Code::Unavailable.error(message), is_lasting })
    }
}

struct Failure {
    error: Error,
    is_lasting: bool,
}

/// A wrong user, password, database name or certificate, as opposed to a server that is down or starting.
fn is_misconfiguration(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Database(error) => {
            error.code().is_some_and(|code| ["28", "3D", "42"].iter().any(|class| code.starts_with(class)))
        }
        sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::InvalidData,
        sqlx::Error::Configuration(_) | sqlx::Error::Tls(_) => true,
        _ => false,
    }
}

async fn connect_if_primary(options: &PgConnectOptions) -> sqlx::Result<Option<PgConnection>> {
    let mut connection = options.connect().await?;
    let standby: bool =
        sqlx::raw_sql("SELECT pg_is_in_recovery()").fetch_one(&mut connection).await?.try_get(0)?;
    Ok((!standby).then_some(connection))
}

pub fn error(error: sqlx::Error) -> Error {
    let code = match error.as_database_error().and_then(|error| error.code()).as_deref() {
        Some("53100") => Code::StorageFull,
        Some("XX001" | "XX002") => Code::Damaged,
        _ => Code::Unavailable,
    };
    code.error(format_args!("PostgreSQL: {error}"))
}
