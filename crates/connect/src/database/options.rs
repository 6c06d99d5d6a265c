//! A database's URL into the options of its driver.
//!
//! A URL must never promise more than it gets. The drivers ignore what they do not know, so whatever
//! would have no effect is refused here.

use hotlist_model::{Error, Result};
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::address::Address;

const TLS: &[&str] = &["ssl-mode", "sslmode", "ssl-cert", "sslcert", "ssl-key", "sslkey"];
const MYSQL_AUTHORITY: &[&str] = &["ssl-ca", "sslca"];
const MYSQL: &[&str] = &["tls-sni-servername", "socket", "charset", "collation"];
const POSTGRES_AUTHORITY: &[&str] = &["sslrootcert", "ssl-root-cert", "ssl-ca"];
const POSTGRES: &[&str] =
    &["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"];

pub fn mysql(address: &Address) -> Result<MySqlConnectOptions> {
    address.allow_parameters(&[TLS, MYSQL_AUTHORITY, MYSQL].concat())?;
    let options = MySqlConnectOptions::from_url(address.expose()).map_err(Error::invalid)?;
    if !matches!(options.get_ssl_mode(), MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity) {
        refuse_authority(address, MYSQL_AUTHORITY, "ssl-mode=verify_identity")?;
    }
    // The server converts from the character set of each column, and all text is read as UTF-8.
    if !options.get_charset().eq_ignore_ascii_case("utf8mb4") {
        return Err(Error::expected("`charset=utf8mb4`, which suits every table", options.get_charset()));
    }
    // The driver would put the session in UTC, and so would every `NOW()` in a trigger.
    Ok(options.timezone(None).pipes_as_concat(false).disable_statement_logging())
}

pub fn postgres(address: &Address) -> Result<PgConnectOptions> {
    address.allow_parameters(&[TLS, POSTGRES_AUTHORITY, POSTGRES].concat())?;
    let options = PgConnectOptions::from_url(address.expose()).map_err(Error::invalid)?;
    if !matches!(options.get_ssl_mode(), PgSslMode::VerifyCa | PgSslMode::VerifyFull) {
        refuse_authority(address, POSTGRES_AUTHORITY, "sslmode=verify-full")?;
    }
    let name = options.get_application_name().unwrap_or("hotlist").to_owned();
    // PgBouncer refuses a client that sets `extra_float_digits`.
    Ok(options.application_name(&name).extra_float_digits(None).disable_statement_logging())
}

/// The databases' own clients may check the server once they are given an authority. These drivers
/// do so only in a mode that says so.
fn refuse_authority(address: &Address, names: &[&str], mode: &str) -> Result<()> {
    match address.parameter(names) {
        Some(_) => Err(Error::invalid(format_args!(
            "it names a certificate authority, but nothing would be checked against it: add `{mode}`"
        ))),
        None => Ok(()),
    }
}
