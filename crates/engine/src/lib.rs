//! The state of hotlist: a pure function of its log.
