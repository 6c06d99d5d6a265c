//! A database's URL into the options of its driver, for the store and for connectors alike.
//!
//! A URL must never promise more than it gets. The drivers ignore what they do not know, so whatever
//! would have no effect is refused here.

use hotlist_model::{Error, Result};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

pub const TLS_PARAMETERS: &[&str] = &["ssl-mode", "sslmode", "ssl-cert", "sslcert", "ssl-key", "sslkey"];
const POSTGRES_AUTHORITY: &[&str] = &["sslrootcert", "ssl-root-cert", "ssl-ca"];
const POSTGRES: &[&str] =
    &["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"];

pub fn postgres_options(url: &Url) -> Result<PgConnectOptions> {
    allow_parameters(url, &[TLS_PARAMETERS, POSTGRES_AUTHORITY, POSTGRES].concat())?;
    let options = PgConnectOptions::from_url(url).map_err(Error::invalid)?;
    if !matches!(options.get_ssl_mode(), PgSslMode::VerifyCa | PgSslMode::VerifyFull) {
        refuse_authority(url, POSTGRES_AUTHORITY, "sslmode=verify-full")?;
    }
    let name = options.get_application_name().unwrap_or("hotlist").to_owned();
    // PgBouncer refuses a client that sets `extra_float_digits`.
    Ok(options.application_name(&name).extra_float_digits(None).disable_statement_logging())
}

/// Refuses any parameter but the `known` ones. A driver would ignore it, and with it whatever it asks
/// for, such as a check of the server's certificate.
pub fn allow_parameters(url: &Url, known: &[&str]) -> Result<()> {
    let Some((name, _)) = url.query_pairs().find(|(name, _)| !known.contains(&&**name)) else {
        return Ok(());
    };
    // What follows a bare `?` in a password looks like a parameter.
    let shown = match url.query().is_some_and(|query| query.contains('@')) {
        true => "; if the password has a `?`, percent-encode it".into(),
        false => format!(" {name:?}"),
    };
    Err(Error::invalid(format_args!("unknown parameter{shown}; expected one of {}", known.join(", "))))
}

/// The databases' own clients may check the server once they are given an authority under one of
/// `names`. These drivers do so only in a `mode` that says so.
pub fn refuse_authority(url: &Url, names: &[&str], mode: &str) -> Result<()> {
    if url.query_pairs().all(|(name, _)| !names.contains(&&*name)) {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "it names a certificate authority, but nothing would be checked against it: add `{mode}`"
    )))
}
