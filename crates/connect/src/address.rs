//! Where a server is, kept apart from the password that gets into it.

use std::fmt;

use hotlist_model::{Error, Result};
use url::Url;

/// A connector's `url`. It prints as scheme, host and port alone, since any other part can hold a secret.
#[derive(Clone)]
pub struct Address(Url);

impl Address {
    /// No error repeats `text`.
    pub fn parse(text: &str, schemes: &[&str]) -> Result<Self> {
        let refuse = |cause: &dyn fmt::Display| {
            let schemes = schemes.join(":// or ");
            Error::invalid(format_args!("expected a URL that starts with {schemes}://, but {cause}"))
        };
        let url = Url::parse(text).map_err(|cause| refuse(&format_args!("it is malformed ({cause})")))?;
        if !schemes.contains(&url.scheme()) {
            return Err(refuse(&"it does not"));
        }
        // A bare `/` or `#` in a password ends the host early, and the rest would be sent as a name.
        if url.fragment().is_some() || (!url.scheme().starts_with("http") && url.path().contains('@')) {
            return Err(refuse(&"it has a stray `#` or `@`: percent-encode the password"));
        }
        Ok(Self(url))
    }

    /// Refuses any parameter but the `known` ones, since a driver would ignore it.
    pub fn allow_parameters(&self, known: &[&str]) -> Result<()> {
        hotlist_node::url::allow_parameters(&self.0, known)
    }

    /// The whole URL, password included.
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), self.0.host_str().unwrap_or_default())?;
        self.0.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_that_can_hold_a_secret_is_shown() {
        let address = Address::parse("https://ann:hunter2@hooks.test:8443/hunter2?token=hunter2", &["https"]);
        assert_eq!(address.unwrap().to_string(), "https://hooks.test:8443");
        for bad in
            ["ann:hunter2@db", "redis://:hunter2@db", "mysql://a:1/hunter2@db", "mysql://a:hunter2#@db"]
        {
            let error = Address::parse(bad, &["mysql"]).err().expect(bad);
            assert!(!error.message.contains("hunter2"), "{error}");
        }
        let address = Address::parse("mysql://a:1?hunter2=x@db", &["mysql"]).unwrap();
        assert!(!address.allow_parameters(&["ssl-mode"]).unwrap_err().message.contains("hunter2"));
    }
}
