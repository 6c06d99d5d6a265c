//! The sources and sinks of hotlist.
