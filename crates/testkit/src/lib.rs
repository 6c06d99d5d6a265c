//! Real servers on loopback ports, for the tests and benchmarks of hotlist.
