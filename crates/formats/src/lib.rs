//! JSON, NDJSON, CSV and Arrow into the batches of hotlist.
