//! A MySQL URL into the options of its driver. As for PostgreSQL, whatever would have no effect is refused.

use hotlist_model::{Error, Result};
use hotlist_node::url::{TLS_PARAMETERS, refuse_authority};
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use crate::address::Address;

const MYSQL_AUTHORITY: &[&str] = &["ssl-ca", "sslca"];
const MYSQL: &[&str] = &["tls-sni-servername", "socket", "charset", "collation"];

pub fn mysql(address: &Address) -> Result<MySqlConnectOptions> {
    address.allow_parameters(&[TLS_PARAMETERS, MYSQL_AUTHORITY, MYSQL].concat())?;
    let options = MySqlConnectOptions::from_url(address.expose()).map_err(Error::invalid)?;
    if !matches!(options.get_ssl_mode(), MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity) {
        refuse_authority(address.expose(), MYSQL_AUTHORITY, "ssl-mode=verify_identity")?;
    }
    // The server converts from the character set of each column, and all text is read as UTF-8.
    if !options.get_charset().eq_ignore_ascii_case("utf8mb4") {
        return Err(Error::expected("`charset=utf8mb4`, which suits every table", options.get_charset()));
    }
    // The driver would put the session in UTC, and so would every `NOW()` in a trigger.
    Ok(options.timezone(None).pipes_as_concat(false).disable_statement_logging())
}
