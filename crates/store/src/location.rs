//! Where a store is.

use std::fmt;
use std::path::PathBuf;

/// Printing one never shows a password.
#[derive(Clone)]
pub enum Location {
    /// SQLite, in this directory.
    Directory(PathBuf),
    /// PostgreSQL. The URL may list several hosts: `postgres://user@one:5432,two:5432/hotlist`.
    Url(String),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let url = match self {
            Self::Directory(path) => return path.display().fmt(f),
            Self::Url(url) => url,
        };
        // A password stands before an `@` or after a `?`. Where those overlap, show neither.
        let Some((scheme, rest)) = url.split_once("://") else { return f.write_str("the database") };
        let start = rest.rfind('@').map_or(0, |at| at + 1);
        let end = rest.find('?').unwrap_or(rest.len());
        write!(f, "{scheme}://{}", rest.get(start..end).unwrap_or("..."))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_passwords() {
        let shown = |url: &str| format!("{:?}", Location::Url(url.into()));
        assert_eq!(shown("postgres://ann:s3@cret@one:1,two:2/db"), "postgres://one:1,two:2/db");
        assert_eq!(shown("postgres://one/db?password=secret"), "postgres://one/db");
        assert_eq!(shown("postgres://one/db?password=s@cret"), "postgres://...");
        assert_eq!(shown("host=one password=secret"), "the database");
    }
}
