//! The one error type, and the table of its codes.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words that tell the reader what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

/// The kinds of error that a program can tell apart. They are stored by position: add at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    InvalidFormula,
    InvalidCursor,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Timeout,
    Conflict,
    TooLarge,
    UnsupportedMediaType,
    LimitExceeded,
    IdempotencyKeyReused,
    Overloaded,
    /// Stored data is damaged, or comes from a newer version.
    Damaged,
    Unavailable,
    StorageFull,
}

impl Code {
    /// The HTTP status that stands for this code.
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidInput | Self::InvalidFormula | Self::InvalidCursor => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::Timeout => 408,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::LimitExceeded | Self::IdempotencyKeyReused => 422,
            Self::Overloaded => 429,
            Self::Damaged => 500,
            Self::Unavailable => 503,
            Self::StorageFull => 507,
        }
    }

    pub fn error(self, message: impl fmt::Display) -> Error {
        Error { code: self, message: message.to_string() }
    }
}

impl Error {
    pub fn invalid(message: impl fmt::Display) -> Self {
        Code::InvalidInput.error(message)
    }

    /// Says that `expected` was wanted where `found` stands. Long input is cut short.
    pub fn expected(expected: impl fmt::Display, found: &str) -> Self {
        let shown = &found[..found.floor_char_boundary(60)];
        let more = if shown.len() < found.len() { "..." } else { "" };
        Self::invalid(format!("expected {expected}, found {shown:?}{more}"))
    }

    /// Puts the place of the error, such as a file or a row, before its message.
    pub fn at(self, place: impl fmt::Display) -> Self {
        self.code.error(format_args!("{place}: {}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
