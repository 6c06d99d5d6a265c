//! The formula language of hotlist: parse, check, run over columns, explain.
