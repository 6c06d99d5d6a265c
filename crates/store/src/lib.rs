//! The log and blobs of hotlist, on SQLite or PostgreSQL.
